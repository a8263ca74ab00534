// Plays the worker to a real keeper, with an encoder that shares no code with the real one.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { connect, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { afterEach, beforeEach } from 'vitest';
import { until } from './mock-gateway.js';

export const SOURCE = join(import.meta.dirname, '../../apps/worker/keeper');
export const isRoot = process.getuid?.() === 0;
export const NOBODY = 65534;
export const VERSION = 2;
const HEADER_BYTES = 25;
const NEVER = 1e14;
export const TERMINATE = { kind: 'stop', termAtMs: 0, killAtMs: NEVER };
export const KILL = { kind: 'stop', termAtMs: 0, killAtMs: 0 };

export type Fields = Record<string, string | number | (string | number)[]>;
type Message = { kind: string } & Record<string, unknown>;

export let dir: string;
let cleanups: (() => unknown)[];

/** Gives each test of the file a folder, and ends the keepers that it started. */
export function useKeepers(): void {
  beforeEach(() => {
    dir = fs.mkdtempSync(join(tmpdir(), 'berth-keeper-'));
    fs.chmodSync(dir, 0o755);
    cleanups = [];
  });
  afterEach(async () => {
    for (const cleanup of cleanups) await cleanup();
    fs.rmSync(dir, { recursive: true });
  });
}

export const at = (name: string): string => join(dir, name);
export const sh = (line: string): string[] => ['sh', '-c', line];
export const gate = (name: string): string => `until [ -e ${at(name)} ]; do sleep 0.02; done`;
export const openGate = (name: string): void => fs.writeFileSync(at(name), '');
export const isRunning = (pid: unknown): boolean => fs.existsSync(`/proc/${Number(pid)}`);
export const storedResult = (attempt: string): unknown =>
  JSON.parse(fs.readFileSync(at(`${attempt}.end`), 'utf8'));

export function withLength(data: Buffer): Buffer {
  const length = Buffer.alloc(4);
  length.writeUInt32BE(data.length);
  return Buffer.concat([length, data]);
}

export function frame(fields: Fields): Buffer {
  const texts = Object.entries(fields).flatMap(([name, value]) => [
    name,
    Array.isArray(value) ? value.map((item) => `${item}\0`).join('') : String(value),
  ]);
  return withLength(Buffer.concat(texts.map((text) => withLength(Buffer.from(text)))));
}

export function segmentsOf(attempt: string): string[] {
  const names = fs
    .readdirSync(dir)
    .filter((name) => name.startsWith(`${attempt}.`) && name.endsWith('.segment'));
  return names.sort((one, other) => one.localeCompare(other, 'en', { numeric: true }));
}

export interface SpoolRecord {
  stream?: number;
  index: number;
  offset: number;
  atMs: number;
  text: string;
}

type Printed = Record<'stdout' | 'stderr', string>;

function recordsIn(name: string): SpoolRecord[] {
  const records = [];
  for (let rest = fs.readFileSync(at(name)); rest.length > HEADER_BYTES;) {
    const end = HEADER_BYTES + rest.readUInt32BE(1);
    const [index, offset, atMs] = [rest.readUInt32BE(5), rest.readDoubleBE(9), rest.readDoubleBE(17)];
    records.push({ stream: rest[0], index, offset, atMs, text: rest.toString('latin1', HEADER_BYTES, end) });
    rest = rest.subarray(end);
  }
  return records;
}

export const recordsOf = (attempt: string): SpoolRecord[] => segmentsOf(attempt).flatMap(recordsIn);

export function textOf(records: SpoolRecord[]): Printed {
  const of = (stream: number): string =>
    records.flatMap((each) => (each.stream === stream ? each.text : [])).join('');
  return { stdout: of(1), stderr: of(2) };
}

export const spooled = (attempt: string): Printed => textOf(recordsOf(attempt));

/** Takes the records of every complete segment, and releases it. */
export function releaseSegments(attempt: string): SpoolRecord[] {
  return segmentsOf(attempt)
    .slice(0, -1)
    .flatMap((name) => {
      const records = recordsIn(name);
      fs.truncateSync(at(name));
      fs.rmSync(at(name));
      return records;
    });
}

export class Worker {
  readonly heard: Message[] = [];
  readonly closed: Promise<unknown>;

  constructor(readonly socket: Socket) {
    createInterface(socket)
      .on('line', (line) => this.heard.push(JSON.parse(line)))
      .on('error', () => undefined);
    this.closed = new Promise((resolve) => socket.on('close', resolve));
  }

  send(fields: Fields): this {
    this.socket.write(frame(fields));
    return this;
  }

  hello(fields: Fields = {}): this {
    return this.send({ kind: 'hello', version: VERSION, ...fields });
  }

  run(attempt: string, command: string[], fields: Fields = {}): this {
    const env = [`PATH=${process.env.PATH}`];
    return this.send({ kind: 'run', attempt, spoolPrefix: at(attempt), cwd: '/', command, env, ...fields });
  }

  /** Takes the first message of this kind. */
  async next(kind: string): Promise<Message> {
    const message = await until(() => this.heard.find((each) => each.kind === kind));
    this.heard.splice(this.heard.indexOf(message), 1);
    return message;
  }
}

interface StartedKeeper {
  child: ChildProcess;
  stderr: string;
  worker: Worker;
  exitCode: Promise<unknown>;
  socketPath: string;
  /** Gives the keeper's answer: the cause of a refusal, or else nothing. */
  relay(kind: string, attempt?: string): Promise<string>;
  reconnect(): Worker;
}

export function startKeeper(changes: Fields = {}, program = SOURCE): StartedKeeper {
  const settings = {
    ...{ folder: dir, lock: 'test', socketFolder: dir, unheardMs: 600_000 },
    ...{ chunkBytes: 65_536, segmentBytes: 2 ** 20, backlogBytes: 2 ** 25, ...changes },
  };
  const args = Object.entries(settings).map(([name, value]) => `${name}=${value}`);
  const child = spawn('perl', [join(program, 'main.pl'), ...args], {
    stdio: ['ignore', 'ignore', 'pipe', 'pipe', 'pipe'],
  });
  const keeper: StartedKeeper = {
    child,
    stderr: '',
    worker: new Worker(child.stdio[3] as Socket),
    exitCode: once(child, 'close').then(([code]) => code),
    socketPath: join(String(settings.socketFolder), `${child.pid}.sock`),
    async relay(relay, attempt = 'a1') {
      const socket = connect(keeper.socketPath.replace(/sock$/, 'relay'));
      cleanups.push(() => socket.destroy());
      socket.write(frame({ kind: 'relay', attempt, relay }));
      return String(await once(socket, 'data')).trimEnd();
    },
    reconnect: () => new Worker(connect(keeper.socketPath)),
  };
  child.stdio[4]?.on('error', () => undefined);
  child.stderr?.on('data', (data) => (keeper.stderr += data));
  cleanups.push(() => {
    child.kill();
    return keeper.exitCode;
  });
  return keeper;
}

/** Its task has printed `up`, and goes on with the line. */
export async function busyKeeper(
  line: string,
  fields: Fields = {},
  settings: Fields = {},
): Promise<StartedKeeper & { leader: unknown }> {
  const keeper = startKeeper(settings);
  keeper.worker.hello().run('a1', sh(`echo up; ${line}`), fields);
  const { pid } = await keeper.worker.next('started');
  await keeper.worker.next('output');
  return Object.assign(keeper, { leader: pid });
}
