import { reject } from '#domain/cluster';
import type { Call, Handlers } from '../call.js';

async function forward<T>(call: Call, ask: () => Promise<T | undefined>): Promise<T> {
  await call.read(() => undefined);
  return (await ask()) ?? reject('unavailable', 'no autoscaler answers');
}

export const scaleHandlers: Handlers<'scale.status' | 'scale.events'> = {
  'scale.status': (input, call) => forward(call, () => call.term.ports.advise('autoscaler.status', input)),
  'scale.events': (input, call) => forward(call, () => call.term.ports.advise('autoscaler.events', input)),
};
