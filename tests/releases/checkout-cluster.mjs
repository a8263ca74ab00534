import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { BerthClient, toolchainOf } from '#client';
import { identify, kill, signal, terminate } from '#servers';
import { Sandbox, until } from '#testing';

const STOP_GRACE_MS = 60_000;

/** A local cluster that runs the programs of a built checkout: a release's, or this one. */
export class CheckoutCluster extends Sandbox {
  /** The workers that `berth up` does not start, by name. */
  workers = new Map();

  constructor(checkout) {
    super();
    this.program = join(checkout, 'bin/berth');
  }

  get record() {
    return this.folder.read('cluster');
  }

  get client() {
    return this.clientOf(this.record.token);
  }

  clientOf(token) {
    return new BerthClient({ url: this.record.httpUrl, token });
  }

  /** A job records its submitter's toolchain, and a fixture must not name this machine's. */
  spawn(args, options) {
    const unset = Object.fromEntries(Object.keys(toolchainOf(process.env)).map((name) => [name, undefined]));
    const env = args[0] === 'apply' ? { ...unset, PATH: `${dirname(process.execPath)}:/usr/bin:/bin` } : {};
    return super.spawn(args, { program: this.program, env, ...options });
  }

  /** A query's result, or the code that it is refused with. */
  answer(name, input) {
    return this.client.query(name, input).catch(({ code }) => ({ refused: code }));
  }

  /** Both streams of a command, in base64. */
  async bytes(...args) {
    const env = { PATH: process.env.PATH, BERTH_DIR: this.folder.path, XDG_CONFIG_HOME: this.folder.path };
    const { stdout, stderr } = await promisify(execFile)(this.program, args, { env, encoding: 'base64' });
    return { stdout, stderr };
  }

  /** Its token and its folder are where the cluster keeps those of its own workers. */
  startWorker(name, flags) {
    const paths = ['--token-file', this.folder.at('tokens', name), '--dir', this.folder.at('workers', name)];
    const user = process.getuid() === 0 ? ['--user', 'root'] : [];
    const node = ['--join', this.record.gatewayUrl, '--name', name];
    this.workers.set(name, this.spawn(['worker', ...node, ...paths, ...user, ...flags]));
  }

  signal(name, sent) {
    signal(this.process(name), sent);
  }

  kill(name) {
    return kill(this.process(name));
  }

  stop(name) {
    return terminate(this.process(name), 'SIGTERM', STOP_GRACE_MS);
  }

  process(name) {
    return identify(this.workers.get(name)?.child.pid ?? this.pid(name));
  }

  /** A shell command that waits until `open` is called with this name. */
  gate(name) {
    return `until [ -e ${this.at(name)} ]; do sleep 0.1; done`;
  }

  open(name) {
    writeFileSync(this.at(name), '');
  }

  /** The events of the ledger, and then those of the autoscaler. */
  async events() {
    const events = [];
    for await (const event of this.client.events()) events.push(event);
    const { entries } = await this.client.query('scale.events', {});
    return [...events, ...entries.map(({ text }) => JSON.parse(text))];
  }

  /** Waits for an event of either store whose data has these values. */
  event(type, values = {}) {
    const matches = (event) =>
      event.type === type && Object.entries(values).every(([key, value]) => event.data[key] === value);
    return until(async () => (await this.events()).find(matches), `${type} ${JSON.stringify(values)}`);
  }
}
