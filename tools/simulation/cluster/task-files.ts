import type { ByteCall, WorkerByteName } from '#contracts';
import { sha256Hex } from '#runtime';
import type { Launch, Machine, OutputChunk } from '../../../apps/worker/core/index.js';
import type { World } from '../world/world.js';

/** What a chunk of this size holds. It names its place, so that one out of order shows. */
export function chunkOf(attempt: string, index: number, bytes: number): Buffer {
  return Buffer.alloc(bytes, `${index} of ${attempt}\n`);
}

interface Spool {
  chunks: OutputChunk[];
  /** How many of them the cluster has. */
  released: number;
  hasFolder: boolean;
}

type Port = Pick<Machine, 'fetch' | 'readOutput' | 'releaseOutput' | 'collect'>;

/** The output and the shipped folders on one machine's disk. They outlast its worker, and a reboot. */
export class TaskFiles {
  private spools = new Map<string, Spool>();

  constructor(private readonly world: World) {}

  create({ attempt, workdir }: Launch): void {
    this.spools.set(attempt, { chunks: [], released: 0, hasFolder: workdir !== undefined });
  }

  write(attempt: string, sizes: readonly number[]): void {
    const { chunks = [] } = this.spools.get(attempt) ?? {};
    for (const bytes of sizes) {
      const index = chunks.length;
      chunks.push({ index, stream: index % 2 ? 'stderr' : 'stdout', data: chunkOf(attempt, index, bytes) });
    }
  }

  delete(attempt: string): void {
    this.spools.delete(attempt);
  }

  copyFrom({ spools }: TaskFiles): void {
    this.spools = structuredClone(spools);
  }

  /** For one life of a worker. */
  portOn(bytes: ByteCall<WorkerByteName>): Port {
    const read = new WeakMap<Spool, number>();
    return {
      fetch: async ({ attempt }, signal) => {
        await bytes('file.read', { attempt, kind: 'workdir', part: 0 }, { signal });
      },
      readOutput: (attempt) => {
        const spool = this.spools.get(attempt);
        const chunk = spool?.chunks[read.get(spool) ?? spool.released];
        if (chunk) read.set(spool, chunk.index + 1);
        return chunk;
      },
      releaseOutput: (attempt, index) => {
        const spool = this.spools.get(attempt);
        if (spool) spool.released = index + 1;
      },
      collect: (attempt, signal) => {
        if (!this.spools.get(attempt)?.hasFolder) return undefined;
        if (this.world.random.chance(0.2)) return Promise.resolve({ lost: 'the folder cannot be read' });
        const stored = { digest: sha256Hex(attempt), files: 1, bytes: 1 };
        const commit = { attempt, digest: stored.digest, totalBytes: 1 };
        return bytes('results.commit', commit, { signal }).then(() => ({ stored }));
      },
    };
  }
}
