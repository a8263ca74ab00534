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

const RETRY_MS = 200;
/** A worker's requests take the same network as its socket. */
const MEDIA: Medium[] = ['sockets', 'sending', 'receiving'];

type Handlers = { [N in WorkerByteName]?: (input: ByteInput<N>, body: Uint8Array) => object };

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
        const handle = this.handlers[name] as ((input: unknown, body: Uint8Array) => never) | undefined;
        if (!handle) return reject(new BerthError('invalid', `${name} is not simulated`));
        const abort = (): void => reject(signal?.reason as Error);
        const send = (): void => {
          if (signal?.aborted) return abort();
          const cutOffMs = this.cutOffMs(worker);
          if (cutOffMs > 0) return void worker.after(cutOffMs, send);
          world.after(world.latencyMs(), () => {
            const result = handle(input, body);
            if (world.random.chance(world.weather.lost)) return void worker.after(RETRY_MS, send);
            worker.after(world.latencyMs(), () => {
              signal?.removeEventListener('abort', abort);
              resolve({ result, body: NO_BYTES });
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
