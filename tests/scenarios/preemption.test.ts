import { existsSync, mkdtempSync, writeFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { until } from '#testing';
import { helloOf, ScriptedWorker } from '../scripted-worker.js';
import { gate, on, Stage } from './stage.js';

const stage = await Stage.shared({
  workers: { a: {}, b: {} },
  env: { BERTH_MIN_RUN_TIME: '100ms', BERTH_HOLD_AFTER: '100ms' },
});
const { cluster, client } = stage;
const SECOND_TIME = '[ $BERTH_ATTEMPT = 2 ] && echo again && exit';

it('warns a victim, gives it its grace, and runs it again from its checkpoint with no retry spent', async () => {
  const cwd = mkdtempSync(cluster.at('project'));
  writeFileSync(`${cwd}/data`, '');
  const line = `
    if [ -e checkpoint ]; then cat checkpoint; exit; fi
    trap 'echo warned >> checkpoint' USR1; trap 'sleep 0.2; echo stopped >> checkpoint; exit 1' TERM
    touch ${cluster.at('ready')}; while :; do sleep 600 & wait; done`;
  const flags = [
    '--preemptible',
    '--cpu',
    '4',
    '--selector',
    on('a'),
    '--signal',
    'USR1@1s',
    '--workdir',
    '.',
  ];
  const attached = cluster.spawn(['run', ...flags, '--no-stdin', '--shell', line], { cwd });
  await until(() => existsSync(cluster.at('ready')));

  const urgent = await stage.submit('echo urgent', { selector: on('a'), priority: 1 });

  expect(await stage.linesOf(urgent)).toEqual(['urgent']);
  expect(await attached.done).toMatchObject({ code: 0, stdout: 'warned\nstopped\n' });
  const { position } = await cluster.event('preemption.reserved', { job: urgent });
  const { data: victim } = await cluster.event('attempt.preempted', {
    rule: 'priority',
    causePosition: position,
  });
  const { data: ended } = await cluster.event('attempt.ended', { attempt: victim.attempt });
  expect([ended.reason, ended.exitCode, ended.verdict]).toEqual(['PREEMPTED', 1, { outcome: 'REQUEUED' }]);
});

it('gives a victim its standard input again', async () => {
  const line = `read first; [ $BERTH_ATTEMPT = 1 ] && touch fed && ${gate('never')}; echo $first; cat`;
  const job = await stage.submit(line, { preemptible: true, cpu: 4, selector: on('a'), stdin: true });
  await client.writeInput(job, [Buffer.from('one\ntwo\n')]);
  await until(() => existsSync(cluster.at('fed')));
  await stage.run('true', { selector: on('a'), priority: 1 });
  expect(await stage.linesOf(job)).toEqual(['one', 'two']);
});

it('reclaims a guarantee from a gang, whole', async () => {
  await client.apply([{ kind: 'Project', name: 'owed', guarantee: { cpu: 2 } }]);
  const gang = await stage.start(SECOND_TIME, gate('never'), { project: 'borrower', gang: 2, cpu: 4 });

  expect(await stage.run('echo mine', { project: 'owed' })).toEqual(['mine']);

  expect(await stage.linesOf(gang)).toEqual(['again', 'again']);
  const victims = await cluster.events('attempt.preempted', { job: gang, rule: 'guarantee' });
  expect(victims.map(({ data }) => data.node).sort()).toEqual(['a', 'b']);
});

it("takes a share from another project's preemptible tasks, and no more than that", async () => {
  const line = `${SECOND_TIME}; ${gate('shared')}`;
  const sweep = await stage.submit(line, { project: 'early', preemptible: true, array: 4, cpu: 2 });
  await until(async () => (await cluster.events('attempt.started', { job: sweep })).length === 4);

  expect(await stage.run('echo mine', { project: 'late', cpu: 2 })).toEqual(['mine']);

  await cluster.event('attempt.ended', { job: sweep, exitCode: 0 });
  stage.open('shared');
  expect(await stage.linesOf(sweep)).toEqual(['again']);
  const victims = await cluster.events('attempt.preempted', { job: sweep });
  expect(victims.map(({ data }) => data.rule)).toEqual(['share']);
});

it('lends reserved room to a preemptible task, until the work that it is reserved for can start', async () => {
  const onA = { selector: on('a'), project: 'lender' };
  await stage.start('true', gate('half'), { ...onA, cpu: 2, timeout: '1h' });
  const wide = await stage.submit('echo wide', { ...onA, cpu: 4 });
  await until(async () => (await stage.why(wide)).includes('is reserved for it'));
  const filler = await stage.start(SECOND_TIME, gate('never'), { ...onA, cpu: 2, preemptible: true });

  stage.open('half');

  expect(await stage.linesOf(wide)).toEqual(['wide']);
  expect(await stage.linesOf(filler)).toEqual(['again']);
  const victims = await cluster.events('attempt.preempted', { job: filler });
  expect(victims.map(({ data }) => data.rule)).toEqual(['backfill']);
});

it('keeps the room across a restart of the scheduler, while victims exit at different times', async () => {
  const slow = (name: string) =>
    stage.start(`${SECOND_TIME}; trap '${gate(name)}; exit 1' TERM`, gate('never'), {
      preemptible: true,
      cpu: 2,
      selector: on('a'),
      grace: '5m',
    });
  const [first, second] = await Promise.all([slow('first'), slow('second')]);
  const wide = await stage.submit('echo wide', { cpu: 4, selector: on('a'), priority: 1 });
  await cluster.event('attempt.stopping', { job: second });
  const rival = await stage.submit('true', { selector: on('a'), priority: 2 });

  stage.open('first');
  await cluster.event('attempt.ended', { job: first });
  await cluster.restart('scheduler');
  await stage.run('true', { selector: on('b') });
  expect(await cluster.metric('gcs', 'berth_attempts_preempted')).toBe(1);
  stage.open('second');

  expect(await stage.linesOf(wide)).toEqual(['wide']);
  await Promise.all([first, second, rival].map((job) => stage.linesOf(job)));
  const { position } = await cluster.event('preemption.reserved', { job: wide });
  expect((await cluster.event('attempt.placed', { node: 'a' }, position)).data.job).toBe(wide);
});

it('preempts on a worker of protocol 1', async () => {
  const old = await ScriptedWorker.dial(cluster);
  old.answersChanges = false;
  old.send({ ...(await helloOf(cluster, 'old')), protocol: 1 });
  const assigned = (phase: string) =>
    until(() =>
      old.received.flatMap((it) => (it.type === 'change' ? it.put : [])).find((it) => it.phase === phase),
    );
  await until(() => old.received.some(({ type }) => type === 'welcome'));
  const victim = await stage.submit('true', { preemptible: true, cpu: 2, selector: on('old') });
  const { attempt } = await assigned('run');
  old.send({ type: 'reports', reports: [{ kind: 'started', attempt, startedAtMs: Date.now() }] });

  const urgent = await stage.submit('true', { selector: on('old'), priority: 1 });
  expect(await assigned('stop')).toMatchObject({ attempt, graceMs: expect.any(Number) });
  old.answersChanges = true;
  old.send({ type: 'reports', reports: [{ kind: 'ended', attempt, reason: 'STOPPED' }] });

  for (const job of [urgent, victim]) expect(await client.wait(job)).toMatchObject({ state: 'SUCCEEDED' });
  expect((await cluster.event('attempt.ended', { attempt })).data.reason).toBe('PREEMPTED');
});
