import { gpuSlice, WORKER_PATH, type NodeOffer } from '#contracts';
import { randomId, sha256Hex, systemClock, type Host } from '#runtime';
import { until } from '#testing';
import { MemoryJournal, Worker, type Machine } from '../../apps/worker/core/index.js';
import { webSocketDialer } from '../../apps/worker/machine/web-socket.js';
import { inParallel, type Api } from './api.js';

const ignore = (): undefined => undefined;
const host: Host = { clock: systemClock, randomId, log: { info: ignore, warn: ignore, error: ignore } };
const GIB = 2 ** 30;

export interface NodeShape {
  cpu: number;
  gpus?: number;
  custom?: Record<string, number>;
}

function offerOf(node: string, { cpu, gpus = 0, custom }: NodeShape): NodeOffer {
  const cards = Array.from({ length: gpus }, (_, index) => ({
    uuid: `GPU-${node}-${index}`,
    index,
    model: 'A100',
    memoryBytes: 80 * GIB,
  }));
  const slices = gpus > 0 ? [gpuSlice(node, cards)] : undefined;
  return {
    resources: { cpuMillis: cpu * 1000, memoryBytes: 64 * GIB, custom },
    labels: {},
    address: '127.0.0.1',
    maxTasks: 1024,
    slices,
  };
}

/** The production worker and its protocol, over real sockets, on machines that run no process. */
export class SimulatedWorkers {
  /** Attempts that have reached a worker and were admitted. */
  started = 0;
  private readonly running = new Set<() => void>();
  private readonly sockets = new Set<{ close(): void }>();
  private closed = false;
  private size = 0;
  private awaited: { count: number; resolve(): void } | undefined;

  constructor(
    private readonly api: Api,
    private readonly gatewayUrl: string,
  ) {}

  async grow(count: number, shape: NodeShape): Promise<void> {
    const first = this.size;
    this.size += count;
    await inParallel(count, 50, async (index) => {
      const [node, token] = [`node-${first + index}`, randomId(32)];
      await this.api.call('token.create', { name: node, role: 'worker', node, digest: sha256Hex(token) });
      await this.join(node, token, shape);
    });
    const last = `node-${this.size - 1}`;
    await until(() => this.api.call('node.get', { node: last }), `${last} to join`);
  }

  whenStarted(count: number): Promise<void> {
    return this.started >= count
      ? Promise.resolve()
      : new Promise((resolve) => (this.awaited = { count, resolve }));
  }

  /** Ends the attempts that have run longest. */
  finish(count: number): void {
    for (const end of [...this.running].slice(0, count)) end();
  }

  close(): void {
    this.closed = true;
    for (const socket of this.sockets) socket.close();
  }

  private join(node: string, token: string, shape: NodeShape): Promise<void> {
    const { dial } = webSocketDialer();
    const settings = {
      node,
      token,
      lock: randomId(16),
      urls: [new URL(WORKER_PATH, this.gatewayUrl).href],
      offer: offerOf(node, shape),
    };
    return new Promise((joined) => {
      const worker = new Worker({
        host: { ...host, log: { ...host.log, info: (_, message) => message === 'joined' && joined() } },
        settings,
        journal: new MemoryJournal(randomId(16)),
        machine: this.machine,
        bytes: () => Promise.reject(new Error('a simulated task has no bytes')),
        dial: (url, listener) => {
          const socket = this.closed ? { send: ignore, close: ignore } : dial(url, listener);
          this.sockets.add(socket);
          return socket;
        },
      });
      void worker.run();
    });
  }

  /** `true` ends at once. Anything else runs until it is stopped, or `finish` ends it. */
  private readonly machine: Machine = {
    uptimeMs: () => performance.now(),
    freeBytes: () => 64 * GIB,
    freePort: () => Promise.resolve(29_500),
    fetch: () => Promise.resolve(),
    readOutput: ignore,
    releaseOutput: ignore,
    collect: ignore,
    openTunnel: ignore,
    measure: (attempts) => Promise.resolve(attempts.map((attempt) => ({ attempt }))),
    discard: ignore,
    adopt: () => ({ renew: ignore, stop: ignore, retime: ignore, signal: ignore }),
    start: ({ command }, _terms, listener) => {
      const startedAtMs = performance.now();
      let reason: 'EXITED' | 'STOPPED' = 'EXITED';
      const end = (): void => {
        this.running.delete(end);
        listener.ended({ reason, exitCode: 0, ranMs: Math.round(performance.now() - startedAtMs) });
      };
      if (++this.started === this.awaited?.count) this.awaited.resolve();
      if (command[0] !== 'true') this.running.add(end);
      setImmediate(command[0] === 'true' ? end : () => listener.started());
      const stop = (): void => {
        if (!this.running.delete(end)) return;
        reason = 'STOPPED';
        setImmediate(end);
      };
      return { renew: ignore, stop, retime: ignore, signal: ignore };
    },
  };
}
