import { reject, type Cluster } from '#domain/cluster';
import type { Call, Handlers } from '../call.js';

const hasTypes = ({ nodeTypes }: Cluster): boolean => nodeTypes.size > 0;

async function forward<T>(call: Call, ask: () => Promise<T | undefined>): Promise<T> {
  await call.read(() => undefined);
  return (await ask()) ?? reject('unavailable', 'no autoscaler answers');
}

export const scaleHandlers: Handlers<'scale.status' | 'scale.events' | 'nodetype.await'> = {
  'nodetype.await': ({ waitMs }, call) =>
    call.readWhen('types', waitMs, hasTypes, (cluster) => ({ any: hasTypes(cluster) })),
  'scale.status': (input, call) => forward(call, () => call.term.ports.advise('autoscaler.status', input)),
  'scale.events': (input, call) => forward(call, () => call.term.ports.advise('autoscaler.events', input)),
};
