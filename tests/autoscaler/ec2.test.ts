import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, it, onTestFinished } from 'vitest';
import { descendantsOf, kill, listProcesses } from '#servers';
import { REPOSITORY, until } from '#testing';
import { sharedCluster } from '../use-cluster.js';
import { Pool } from './pool.js';

const STAND_IN = fileURLToPath(new URL('ec2-stand-in.mjs', import.meta.url));
const cluster = await sharedCluster({ workers: 0, env: { BERTH_CLOSED_TIMEOUT: '500ms' } });
const at = (...names: string[]) => cluster.at('ec2', ...names);

mkdirSync(at('bin'), { recursive: true });
writeFileSync(at('calls'), '');
// The machine's script finds the systemd units from where the command is installed.
symlinkSync(`${REPOSITORY}bin/berth`, at('bin', 'berth'));
symlinkSync(process.execPath, at('bin', 'node'));
for (const name of ['aws', 'systemctl', 'systemd-sysusers'])
  writeFileSync(at('bin', name), `#!/bin/sh\nexec node '${STAND_IN}' '${at()}' ${name} "$@"\n`, {
    mode: 0o755,
  });
const programs = ['launch', 'terminate', 'list'].map((call) => [
  call,
  ['node', `${REPOSITORY}examples/providers/aws/ec2.mjs`, call],
]);
writeFileSync(
  at('providers.json'),
  JSON.stringify({ aws: { ...Object.fromEntries(programs), listEvery: '100ms' } }),
);
// The stand-in is the only `aws` that the provider can find.
const env = { BERTH_PROVIDERS: at('providers.json'), PATH: at('bin') };
await cluster.change({
  adjust: (program) =>
    program.name === 'autoscaler' ? { ...program, env: { ...program.env, ...env } } : program,
});

class Machine {
  constructor(readonly instance: string) {
    onTestFinished(() => this.powerOff());
  }

  get state() {
    return readFileSync(this.at('state'), 'utf8');
  }

  set state(state: string) {
    writeFileSync(this.at('draft'), state);
    renameSync(this.at('draft'), this.at('state'));
  }

  boot() {
    const script = readFileSync(this.at('user-data'), 'utf8').replaceAll(' /etc/', ` ${this.at('etc')}/`);
    const env = { PATH: `${at('bin')}:/usr/bin:/bin`, MACHINE: `i-${this.instance}` };
    execFileSync('/bin/sh', ['-c', script], { env });
  }

  /** Lets the API catch up with it. */
  show() {
    copyFileSync(this.at('state'), this.at('draft'));
    renameSync(this.at('draft'), this.at('seen'));
  }

  processes(part = '') {
    return listProcesses().filter(
      ({ commandLine }) => commandLine.includes(this.at()) && commandLine.includes(part),
    );
  }

  async powerOff() {
    const own = this.processes();
    await Promise.all([...own, ...descendantsOf(own)].map(kill));
    this.state = 'terminated';
    this.show();
  }

  private at(name = '') {
    return at(`i-${this.instance}`, name);
  }
}

const poolOf = (name: string, instanceType = 'small', fields = {}) =>
  Pool.apply(cluster, name, {
    provider: 'aws',
    parameters: { launchTemplate: 't', instanceType },
    idleTimeout: '1ms',
    ...fields,
  });

/** Returns once this many more such calls have begun, so all but the last have been acted on. */
async function calls(count: number, pattern: string) {
  const made = () => readFileSync(at('calls'), 'utf8').split(pattern).length;
  const before = made();
  await until(() => made() >= before + count, `${count} calls with ${pattern}`);
}

const verbs = async (pool: Pool) =>
  (await pool.events()).map(({ type }) => type.slice('instance.'.length)).join(' ');

it('neither gives up nor calls gone a machine that EC2 does not show yet, or that is shutting down', async () => {
  const pool = await poolOf('unseen');
  const job = await pool.submit();
  const machine = new Machine((await pool.reaches('allocated'))[0]!);
  await calls(4, 'Name=tag-key');
  machine.boot();
  await pool.succeeds(job);
  await calls(2, `--instance-ids i-${machine.instance}`);
  expect([machine.state, await verbs(pool)]).toEqual([
    'running',
    'requested allocated running draining terminating',
  ]);

  machine.show();
  await until(() => machine.state === 'shutting-down');
  await calls(1, `--instance-ids i-${machine.instance}`);
  expect(await pool.events('terminated')).toEqual([]);
  await machine.powerOff();
  expect(await pool.reaches('terminated')).toEqual([machine.instance]);
});

it('ends a machine whose launch was never answered, though its tag shows late', async () => {
  const pool = await poolOf('unanswered', 'unanswered');
  const job = await pool.submit();
  const machine = new Machine((await pool.reaches('terminating'))[0]!);
  await cluster.client.command('job.cancel', { job });
  await calls(2, `Values=${machine.instance}`);
  expect([machine.state, await pool.events('terminated')]).toEqual(['running', []]);
  machine.show();
  await until(() => machine.state === 'shutting-down');
  await machine.powerOff();
  expect(await pool.reaches('terminated')).toEqual([machine.instance]);
});

it('waits for no listing when EC2 is sold out', async () => {
  const pool = await poolOf('sold-out', 'sold-out');
  const job = await pool.submit();
  await pool.reaches('terminated');
  await cluster.client.command('job.cancel', { job });
  expect(await verbs(pool)).toBe('requested failed terminating terminated');
});

it("gives up a dead node's task on EC2's word that the machine is terminated, and on nothing less", async () => {
  const pool = await poolOf('dying', 'small', { max: 1 });
  const job = await pool.submitHeld({ lease: '1h' });
  const machine = new Machine((await pool.reaches('allocated'))[0]!);
  machine.boot();
  await cluster.event('attempt.started', { job });
  await Promise.all(machine.processes('--token-file').map(kill));
  await cluster.event('attempt.lost', { job });
  await calls(4, 'Name=tag-key');
  machine.state = 'shutting-down';
  machine.show();
  await calls(2, 'Name=tag-key');
  expect(await cluster.events('attempt.ended', { job })).toEqual([]);

  await machine.powerOff();
  expect((await cluster.event('attempt.ended', { job })).data).toMatchObject({ evidence: 'retired' });
  await cluster.client.command('job.cancel', { job });
  expect(await pool.reaches('terminated')).toEqual([machine.instance]);
});
