import {
  BerthError,
  blobsOf,
  NO_BYTES,
  type ByteCall,
  type ByteInput,
  type WorkerByteName,
} from '#contracts';
import type { Witness } from '../checks/witness.js';
import type { Process } from '../world/process.js';
import type { Medium, World } from '../world/world.js';
import { valuesOf } from './tables.js';

const RETRY_MS = 200;
/** A worker's requests take the same network as its socket. */
const MEDIA: Medium[] = ['sockets', 'sending', 'receiving'];

/** The result, with the answer's bytes as its `body`; or a refusal. */
type Answer = object & { body?: Uint8Array };
type Handlers = { [N in WorkerByteName]?: (input: ByteInput<N>, body: Uint8Array) => Answer | BerthError };

/** The byte operations as a worker sees them, on a store in memory. A request may be late, lost, or act twice. */
export class ByteService {
  readonly name = 'bytes';
  /** By attempt, in the order in which they became readable. */
  readonly output = new Map<string, Uint8Array[]>();
  /** The digests of results. */
  readonly files = new Set<string>();
  private readonly staged = new Map<string, Uint8Array>();

  private readonly handlers: Handlers = {
    'output.stage': ({ attempt, index }, body) => {
      for (const [place, data] of blobsOf(body).entries())
        this.staged.set(`${attempt}/${index + place}`, data);
      return {};
    },
    'output.append': (input, body) => this.append(input, body),
    'file.read': () => ({}),
    'parameters.read': ({ attempt }) => {
      const live = this.witness.cluster.attempts.get(attempt);
      const table = live?.job.spec.parameters;
      if (!table) return new BerthError('unknown-attempt', `${attempt} is not live`);
      return { columns: table.columns, body: Buffer.from(JSON.stringify(valuesOf(table, live.placed.task))) };
    },
    'results.commit': ({ digest }) => {
      this.files.add(digest);
      return {};
    },
  };

  constructor(
    private readonly world: World,
    private readonly witness: Witness,
  ) {}

  callFor(worker: Process): ByteCall<WorkerByteName> {
    const { world } = this;
    return (name, input, { body = NO_BYTES, signal } = {}) =>
      new Promise((resolve, reject) => {
        const handle = this.handlers[name] as ((input: unknown, body: Uint8Array) => Answer) | undefined;
        if (!handle) return reject(new BerthError('invalid', `${name} is not simulated`));
        const abort = (): void => reject(signal?.reason as Error);
        const send = (): void => {
          if (signal?.aborted) return abort();
          const cutOffMs = this.cutOffMs(worker);
          if (cutOffMs > 0) return void worker.after(cutOffMs, send);
          world.after(world.latencyMs(), () => {
            const answer = handle(input, body);
            if (world.random.chance(world.weather.lost)) return void worker.after(RETRY_MS, send);
            worker.after(world.latencyMs(), () => {
              signal?.removeEventListener('abort', abort);
              if (answer instanceof BerthError) return reject(answer);
              const { body = NO_BYTES, ...result } = answer;
              resolve({ result: result as never, body });
            });
          });
        };
        signal?.addEventListener('abort', abort, { once: true });
        send();
      });
  }

  private cutOffMs({ name }: Process): number {
    const { world } = this;
    return Math.max(
      world.cutOffMs(this.name, 'store'),
      ...MEDIA.map((medium) => world.cutOffMs(name, medium)),
    );
  }

  private append({ chunks }: ByteInput<'output.append'>, body: Uint8Array): { deferred: string[] } {
    const { world } = this;
    const attempts = [...new Set(chunks.map(({ attempt }) => attempt))];
    const deferred = attempts.filter(() => world.random.chance(world.weather.slow));
    let offset = 0;
    for (const { attempt, index, bytes, staged } of chunks) {
      const data = staged ? this.staged.get(`${attempt}/${index}`) : body.subarray(offset, (offset += bytes));
      if (!data) world.fail(`chunk ${index} of ${attempt} is appended before it is staged`);
      if (!data || deferred.includes(attempt) || !this.witness.cluster.attempts.has(attempt)) continue;
      const stored = this.output.get(attempt) ?? [];
      if (index >= stored.length) this.output.set(attempt, [...stored, data]);
    }
    return { deferred };
  }
}
