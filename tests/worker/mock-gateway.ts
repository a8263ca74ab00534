import { deepStrictEqual } from 'node:assert';
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  chmodSync,
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { createServer as createTlsServer, type ServerOptions } from 'node:https';
import type { AddressInfo } from 'node:net';
import { tmpdir, uptime } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { type WebSocket, WebSocketServer } from 'ws';
import {
  type Assignment,
  type AttemptReport,
  type GatewayMessage,
  type Hello,
  type OutputStream,
  type WorkerMessage,
  workerMessage,
} from '#contracts';
import { MockBytes } from './mock-bytes.js';

export const WORKER_MAIN = join(import.meta.dirname, '../../dist/programs/worker.js');
const PATIENCE_MS = Number(process.env.BERTH_TEST_PATIENCE_MS ?? 60_000);

export type Task = Partial<Assignment> & { memoryBytes?: number };
export type Outcome = Extract<AttemptReport, { kind: 'ended' }> & { stdout: string; stderr: string };

export async function until<T>(probe: () => T | undefined | false): Promise<T> {
  for (
    const beganMs = Date.now();
    Date.now() - beganMs < PATIENCE_MS;
    await delay(10 + (Date.now() - beganMs) / 50)
  ) {
    const found = probe();
    if (found) return found;
  }
  throw new Error(`gave up waiting for ${String(probe)}`);
}

/** Live processes whose command line holds the text. */
export function processesWith(text: string): number[] {
  const matches = (pid: string): boolean => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, 'utf8').includes(text);
    } catch {
      return false;
    }
  };
  return readdirSync('/proc').filter(matches).map(Number);
}

/** The letter that ps shows. Undefined once the process has exited, reaped or not. */
export function stateOf(pid: unknown): string | undefined {
  try {
    return /\) ([^Z]) [^)]*$/.exec(readFileSync(`/proc/${Number(pid)}/stat`, 'utf8'))?.[1];
  } catch {
    return undefined;
  }
}

/**
 * A task that appends the uptime to the file every 20 ms, and what it has recorded there. The subshell keeps dash from
 * using vfork, whose parent is in state D, and never T, for as long as its child is stopped before the exec.
 */
export function recorder(path: string): { line: string; timesMs(): number[] } {
  return {
    line: `while :; do read now idle </proc/uptime; echo $now >>${path}; (sleep 0.02); done`,
    timesMs: () =>
      existsSync(path)
        ? readFileSync(path, 'utf8')
            .split('\n')
            .slice(0, -1)
            .map((now) => Number(now) * 1000)
        : [],
  };
}

/** A test's own files. A gate is a shell line that waits until the test opens it. */
export function filesIn(folder: () => string): {
  at: (name: string) => string;
  gate: (name: string) => string;
  openGate: (name: string) => void;
} {
  const at = (name: string): string => join(folder(), name);
  return {
    at,
    gate: (name) => `until [ -e ${at(name)} ]; do sleep 0.02; done`,
    openGate: (name) => writeFileSync(at(name), ''),
  };
}

export const uptimeMs = (): number => Math.round(uptime() * 1000);

/** Plays the gateway for one real worker process, and checks all it says against the protocol. */
export class MockGateway {
  readonly dir = mkdtempSync(join(tmpdir(), 'berth-worker-'));
  readonly messages: WorkerMessage[] = [];
  readonly reports = new Map<string, AttemptReport>();
  /** While set, every connection is cut at once. */
  down = false;
  /** While unset, views are answered without a confirmation. */
  confirms = true;
  /** Changes each message on its way, to play a gateway of another release. */
  rewrite = (message: GatewayMessage): object[] => [message];
  worker: ChildProcess | undefined;
  stdout = '';
  stderr = '';
  private readonly desired = new Map<string, Assignment>();
  readonly bytes = new MockBytes(this.desired);
  private readonly server;
  private socket: WebSocket | undefined;
  private position = 0;

  constructor(private readonly tls?: ServerOptions) {
    chmodSync(this.dir, 0o755);
    writeFileSync(join(this.dir, 'token'), 'worker-token\n', { mode: 0o600 });
    this.server = (tls ? createTlsServer(tls) : createServer()).listen(0, '127.0.0.1');
    this.server.on('request', (request: IncomingMessage, response: ServerResponse) => {
      if (this.down) request.destroy();
      else void this.bytes.serve(request, response);
    });
    new WebSocketServer({ server: this.server }).on('connection', (socket) => {
      socket.on('error', () => undefined);
      if (this.down) return socket.terminate();
      socket.on('message', (data: Buffer) => {
        const sent: unknown = JSON.parse(String(data));
        const message = workerMessage.parse(sent);
        deepStrictEqual(message, sent, 'the worker sent a field that the protocol lacks');
        this.receive(socket, message);
      });
    });
  }

  get hellos(): Hello[] {
    return this.messages.filter((message) => message.type === 'hello');
  }

  async spawn(
    flags: string[] = [],
    env: NodeJS.ProcessEnv = {},
    wrapper: string[] = [],
  ): Promise<ChildProcess> {
    const { port } = await until(() => this.server.address() as AddressInfo | undefined);
    const [program = '', ...args] = [
      ...[
        ...wrapper,
        process.execPath,
        WORKER_MAIN,
        '--join',
        `${this.tls ? 'wss' : 'ws'}://127.0.0.1:${port}`,
      ],
      ...['--token-file', join(this.dir, 'token'), '--name', 'w', '--dir', join(this.dir, 'worker')],
      ...['--user', String(process.getuid?.()), '--enforce', 'sample', ...flags],
    ];
    const child = spawn(program, args, {
      env: { ...process.env, ...env },
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    child.stdout.on('data', (data: Buffer) => (this.stdout += String(data)));
    child.stderr.on('data', (data: Buffer) => (this.stderr += String(data)));
    return child;
  }

  /** Starts the worker, and waits until it has joined. */
  async start(...how: Parameters<MockGateway['spawn']>): Promise<Hello> {
    const before = this.hellos.length;
    const worker = (this.worker = await this.spawn(...how));
    return until(() => {
      if (worker.exitCode !== null) throw new Error(`the worker exited: ${this.stderr}`);
      return this.hellos[before];
    });
  }

  async signal(signal: NodeJS.Signals): Promise<number | null> {
    const { worker } = this;
    if (worker?.kill(signal)) await once(worker, 'exit');
    return worker?.exitCode ?? null;
  }

  cut(): void {
    this.socket?.terminate();
  }

  put(command: string[], { memoryBytes = 0, ...task }: Task = {}): string {
    const assignment: Assignment = {
      ...{
        attempt: `a${++this.position}`,
        job: 'j1',
        project: 'default',
        task: 0,
        tasks: 1,
        number: 1,
        node: 'w',
      },
      ...{ resources: { cpuMillis: 1000, memoryBytes }, command, phase: 'run', graceMs: 200, gang: false },
      ...task,
    };
    this.desired.set(assignment.attempt, assignment);
    this.change([assignment], []);
    return assignment.attempt;
  }

  update(attempt: string, change: Partial<Assignment>): void {
    this.put([], { ...this.desired.get(attempt), ...change });
  }

  remove(attempt: string): void {
    if (this.desired.delete(attempt)) this.change([], [attempt]);
  }

  output(attempt: string, stream: OutputStream = 'stdout'): string {
    return this.bytes.output(attempt, stream).toString();
  }

  async outcome(attempt: string): Promise<Outcome> {
    const report = await until(() => {
      const latest = this.reports.get(attempt);
      if (latest?.kind === 'declined') throw new Error(`declined: ${JSON.stringify(latest)}`);
      return latest?.kind === 'ended' && latest;
    });
    return { ...report, stdout: this.output(attempt), stderr: this.output(attempt, 'stderr') };
  }

  run(command: string[], task?: Task): Promise<Outcome> {
    return this.outcome(this.put(command, task));
  }

  async close(): Promise<void> {
    await this.signal('SIGINT');
    this.cut();
    this.server.close();
    rmSync(this.dir, { recursive: true, force: true });
  }

  private change(put: Assignment[], remove: string[]): void {
    this.send({ type: 'change', connection: 'c', position: ++this.position, put, remove });
  }

  private send(message: GatewayMessage): void {
    for (const each of this.rewrite(message)) this.socket?.send(JSON.stringify(each));
  }

  private receive(socket: WebSocket, message: WorkerMessage): void {
    this.messages.push(message);
    if (message.type === 'hello') {
      this.socket = socket;
      this.send({
        type: 'welcome',
        connection: 'c',
        position: this.position,
        attempts: [...this.desired.values()],
      });
    } else if (message.type === 'view')
      this.send({ type: 'heard', confirmedAtMs: this.confirms ? message.sentAtMs : undefined });
    else if (message.type === 'reports') {
      for (const report of message.reports) {
        this.reports.set(report.attempt, report);
        if (report.kind === 'ended' || report.kind === 'declined') this.remove(report.attempt);
      }
    }
  }
}
