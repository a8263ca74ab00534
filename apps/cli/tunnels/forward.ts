import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { BerthClient } from '#client';
import { cutOff, splice } from '#client/node';
import { BerthError, portNumber } from '#contracts';
import { explainOutcome, signalExitCode } from '../jobs/outcome.js';
import { MOMENT_MS } from '../jobs/watch.js';
import { note, print } from '../output/print.js';
import { isLost, openTunnel, reopenAfterMs, type Tunnel } from './tunnel.js';

export interface Ports {
  /** 0 is any that is free. */
  local: number;
  /** Absent, the task's own free port. */
  remote?: number;
}

export interface ForwardRequest extends Ports {
  job: string;
  task?: number;
}

const HOST = '127.0.0.1';
/** Below a tunnel's limit, since the worker may close its side of a channel after we have closed ours. */
const MAX_CARRIED = 200;
/** With those that wait for their turn. */
const MAX_CONNECTIONS = 1000;
/** How long connections may take to finish once the job has ended. */
const DRAIN_MS = 10_000;
const REPEAT_NOTE_MS = 5000;

/** Reads PORT, LOCAL:REMOTE and LOCAL:task. */
export function parsePorts(typed = '0:task'): Ports {
  const [, local, remote = local] = /^(\d{1,5})(?::(\d{1,5}|task))?$/.exec(typed) ?? [];
  const isPort = (text?: string): boolean => portNumber.safeParse(Number(text)).success;
  if (!(Number(local) === 0 || isPort(local)) || !(remote === 'task' || isPort(remote)))
    throw new BerthError(
      'invalid',
      `ports: expected PORT, LOCAL:REMOTE or LOCAL:task, with ports from 1 to 65535 or 0 for any LOCAL, got "${typed}"`,
    );
  return { local: Number(local), remote: remote === 'task' ? undefined : Number(remote) };
}

/** Carries each connection to a local port over the tunnel of the moment. */
class Forwarder {
  private readonly server = createServer({ allowHalfOpen: true, noDelay: true, pauseOnConnect: true });
  private readonly stopped = new AbortController();
  private readonly sockets = new Set<Socket>();
  private readonly waiting: Socket[] = [];
  /** Those that are stale may still carry connections. */
  private readonly tunnels = new Set<Tunnel>();
  private current?: Promise<Tunnel>;
  private carried = 0;
  private failures = 0;
  private noted = { text: '', atMs: -Infinity };

  constructor(
    private readonly client: BerthClient,
    private readonly request: ForwardRequest,
  ) {
    this.server.maxConnections = MAX_CONNECTIONS;
    this.server
      .on('connection', (socket) => this.accept(socket))
      .on('drop', () => this.tell(`dropped a connection, since ${MAX_CONNECTIONS} are open`));
  }

  /** Returns when the job has ended. */
  async run(): Promise<void> {
    const { signal } = this.stopped;
    const port = await this.listen();
    await this.tunnel();
    await print(`${HOST}:${port}`);
    const job = await this.client.wait(this.request.job, { signal });
    note(await explainOutcome(this.client, job));
    this.server.close();
    await Promise.race([once(this.server, 'close'), sleep(DRAIN_MS, undefined, { ref: false })]);
  }

  async close(): Promise<void> {
    this.stopped.abort();
    this.server.close();
    this.sockets.forEach(cutOff);
    await Promise.all([...this.tunnels].map((tunnel) => tunnel.close()));
  }

  private async listen(): Promise<number> {
    const { local } = this.request;
    try {
      await once(this.server.listen(local, HOST), 'listening');
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      const cause = code === 'EADDRINUSE' ? 'is in use here' : `cannot be used here: ${message}`;
      throw new BerthError('port-taken', `port ${local} ${cause}; 0 as LOCAL takes any free port`);
    }
    this.server.on('error', (error) => this.tell(`cannot accept a connection: ${error.message}`));
    return (this.server.address() as AddressInfo).port;
  }

  private tunnel(): Promise<Tunnel> {
    return (this.current ??= this.open());
  }

  private async open(): Promise<Tunnel> {
    const { job, task, remote } = this.request;
    const { signal } = this.stopped;
    if (this.failures > 0) await sleep(reopenAfterMs(this.failures), undefined, { signal });
    let tellAtMs = performance.now() + MOMENT_MS;
    const onWait = (refusal: BerthError): void => {
      if (performance.now() < tellAtMs) return;
      tellAtMs = Infinity;
      note(`waiting: ${refusal.message}`);
    };
    const retryForMs = this.failures > 0 ? Infinity : undefined;
    const request = { job, task, kind: 'forward', port: remote } as const;
    const tunnel = await openTunnel(this.client, request, { signal, retryForMs, onWait });
    for (const each of this.tunnels) if (each.isSpent) this.tunnels.delete(each);
    this.tunnels.add(tunnel);
    tunnel.stale.addEventListener('abort', () => {
      this.current = undefined;
      this.failures++;
    });
    if (signal.aborted) await tunnel.close();
    return tunnel;
  }

  private accept(socket: Socket): void {
    this.sockets.add(socket);
    // A reset is the peer's own doing, and the splice passes it on.
    socket.on('error', () => undefined).once('close', () => this.sockets.delete(socket));
    if (this.waiting.push(socket) === 1 && this.carried === MAX_CARRIED)
      this.tell(`${MAX_CARRIED} connections are open, so more wait for their turn`);
    this.carryNext();
  }

  private carryNext(): void {
    const socket = this.carried < MAX_CARRIED ? this.waiting.shift() : undefined;
    if (!socket) return;
    this.carried++;
    void this.carry(socket).finally(() => {
      this.carried--;
      this.carryNext();
    });
  }

  private async carry(socket: Socket): Promise<void> {
    try {
      await splice(socket, await this.connect());
    } catch (error) {
      cutOff(socket);
      const code = error instanceof BerthError ? error.code : undefined;
      if (code === 'refused') this.tell(`a connection was refused on ${(error as Error).message}`);
      else if (code !== 'job-ended') this.stopped.abort(error);
    }
  }

  private async connect(): Promise<Duplex> {
    for (;;) {
      this.stopped.signal.throwIfAborted();
      const tunnel = await this.tunnel();
      try {
        const stream = await tunnel.connect();
        this.failures = 0;
        return stream;
      } catch (error) {
        if (!isLost(error)) throw error;
      }
    }
  }

  /** A browser tries many times a second. */
  private tell(text: string): void {
    const atMs = performance.now();
    if (text === this.noted.text && atMs - this.noted.atMs < REPEAT_NOTE_MS) return;
    this.noted = { text, atMs };
    note(text);
  }
}

/** Listens on loopback and prints the address, until the job ends or a signal comes. */
export async function forward(client: BerthClient, request: ForwardRequest): Promise<void> {
  const forwarder = new Forwarder(client, request);
  let isLeaving = false;
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'])
    process.once(signal, () => {
      isLeaving = true;
      process.exitCode = signalExitCode(signal);
      void forwarder.close();
    });
  try {
    await forwarder.run();
  } catch (error) {
    if (!isLeaving) throw error;
  } finally {
    await forwarder.close();
  }
}
