import { createHash } from 'node:crypto';
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { afterAll, describe, expect, it } from 'vitest';
import { BerthClient } from '#client';
import { LIMITS } from '#contracts';
import { REPOSITORY, until } from '#testing';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({ replicas: { autoscaler: 0, gcs: 2 } });
const { client } = cluster;
afterAll(() => cluster.verify());

let files = 0;

/** Writes a file of jobs, each given by its name and the rest of its fields. */
function fileOf(jobs: Record<string, string>): string {
  const file = cluster.at(`pipeline-${++files}.yaml`);
  const lines = Object.entries(jobs).map(([name, fields]) => `- {kind: Job, name: ${name}, ${fields}}\n`);
  writeFileSync(file, lines.join(''));
  return file;
}

const untilFile = (name: string) => `until [ -e ${name} ]; do sleep 0.05; done`;
const touch = (name: string) => writeFileSync(cluster.at(name), '');
const linesOf = (name: string) => readFileSync(cluster.at(name), 'utf8').trim().split('\n');
const head = async () => (await client.query('events.list', { limit: 1 })).head.position;

it('runs the example, which leaves nothing in its folder', async () => {
  const folder = cluster.at('example');
  cpSync(`${REPOSITORY}examples/pipeline`, folder, { recursive: true });
  const [file, before] = [`${folder}/pipeline.yaml`, readdirSync(folder)];
  writeFileSync(file, readFileSync(file, 'utf8').replace('~/.cache/berth-pipeline', cluster.at('data')));
  expect(await cluster.output('apply', '--wait', '-f', file)).toContain('3 jobs: 3 succeeded');
  expect(await cluster.output('logs', 'evaluate')).toMatch(/^best of 9 models: degree 7, rate 0.3/);
  // The noise alone gives 0.1.
  expect(JSON.parse(readFileSync(cluster.at('data', 'best.json'), 'utf8')).test_error).toBeCloseTo(0.1, 1);
  expect(readdirSync(folder)).toEqual(before);
});

it('runs each job when its condition is met, and succeeds without those that were not needed', async () => {
  const file = fileOf({
    last: 'shell: echo last >> order, after: [first], afterAny: [rescue, report]',
    first: 'shell: echo first >> order',
    rescue: 'shell: echo rescue >> order, afterFailed: first',
    report: 'shell: echo report >> order, after: rescue',
  });
  const rows = await cluster.json('apply', '--wait', '-f', file);
  expect(rows).toMatchObject([
    { kind: 'Job', name: expect.stringMatching(/^j\d+-/), action: 'created', jobName: 'last' },
    { jobName: 'first', state: 'SUCCEEDED' },
    { state: 'CANCELLED' },
    { job: { cancellation: { dependency: { root: { outcome: 'SUCCEEDED' } } } } },
  ]);
  expect(linesOf('order')).toEqual(['first', 'last']);
});

it('cancels the chain behind a failure, and says why and what to type', async () => {
  const file = fileOf({
    broken: 'shell: exit 3',
    second: 'shell: touch ran, after: broken',
    third: 'shell: touch ran, after: second',
    alarm: 'shell: touch alarmed, afterFailed: broken',
  });
  const { code, stdout } = await cluster.berth('apply', '--wait', '-f', file);
  const [broken, second, third] = await Promise.all(
    ['broken', 'second', 'third'].map((name) => client.findJob(name)),
  );
  expect(code).toBe(1);
  expect(stdout).toContain(`${broken} (broken)`);
  expect(stdout).toMatch(/^alarm +\S+ .*succeeded/m);
  expect(stdout).toContain('4 jobs: 1 succeeded, 1 failed, 2 cancelled');
  expect(stdout).toMatch(/exited with code 3.*\n {2}that cancelled second and third\n/);
  expect(stdout).toContain(`berth retry ${broken}\n`);
  expect((await client.wait(third)).cancellation.dependency).toEqual({
    job: second,
    condition: 'after',
    root: { job: broken, outcome: 'FAILED' },
  });
  expect([existsSync(cluster.at('ran')), existsSync(cluster.at('alarmed'))]).toEqual([false, true]);
});

it('runs each task after its own, while the others of the parent still run', async () => {
  // Task 1 of the parent ends only once task 0 of its dependent has run.
  const upper = `case $BERTH_TASK_INDEX in 1) ${untilFile('each-0')};; 2) exit 1;; esac`;
  const { objects } = await client.apply([
    { kind: 'Job', name: 'upper', shell: upper, array: 3, cwd: cluster.dir },
    { kind: 'Job', shell: 'touch each-$BERTH_TASK_INDEX', array: 3, afterEach: 'upper', cwd: cluster.dir },
  ]);
  expect(await client.waitForAll(objects.map(({ name }) => name))).toMatchObject([
    { tasks: { succeeded: 2, failed: 1 } },
    { tasks: { succeeded: 2, cancelled: 1 } },
  ]);
  expect(existsSync(cluster.at('each-2'))).toBe(false);
});

it('takes parents that have already ended, by id or name', async () => {
  const good = await client.submit({ command: ['true'], name: 'done-well' });
  const bad = await client.submit({ command: ['false'] });
  await client.waitForAll([good, bad]);
  const file = fileOf({ goes: 'shell: "true", after: done-well', stays: `shell: "true", after: ${bad}` });
  const { code, stdout } = await cluster.berth('apply', '--wait', '-f', file);
  expect(code).toBe(1);
  expect(stdout).toContain('2 jobs: 1 succeeded, 1 cancelled');
  expect(stdout).toContain(`${bad}, which was submitted earlier, did not succeed\n  that cancelled stays`);
});

it("refuses another project's job, live or ended, as it does one that does not exist", async () => {
  const ended = await client.submit({ command: ['true'], project: 'theirs' });
  await client.wait(ended);
  const live = await client.submit({ command: ['true'], project: 'theirs', name: 'secret', hold: true });
  const { secret } = await client.createToken({ name: 'ours', role: 'submitter', projects: ['ours'] });
  const ours = cluster.clientOf(secret);
  const refusalOf = (call) => async (job) => {
    const { code, message } = await call(job).catch((error) => error);
    return `${code}: ${message.replace(job, 'X')}`;
  };
  const applying = refusalOf((after) => ours.apply([{ kind: 'Job', command: ['true'], after }]));
  for (const refusal of [applying, refusalOf((job) => ours.waitForAll([job]))]) {
    const none = await refusal('j999999-aaaaaa');
    expect(none).toMatch(/^unknown-job: /);
    expect([await refusal(ended), await refusal(live)]).toEqual([none, none]);
  }
  expect(await applying('secret')).toBe(await applying('nothing'));
});

it.each([
  ['after: prepaer', 1, /:2 .*after: no job .* prepaer; did you mean "prepare"\?/],
  ['after: use', 2, /:2 .*a cycle .*: use -> use/],
  ['array: 2, afterEach: prepare', 2, /:2 .*afterEach: prepare has no task 1/],
])('submits nothing from a file in which one job has %s', async (fields, exitCode, message) => {
  const before = await head();
  const file = fileOf({ prepare: 'shell: "true"', use: `shell: "true", ${fields}` });
  const { code, stderr } = await cluster.berth('apply', '-f', file);
  expect({ code, stderr }).toEqual({ code: exitCode, stderr: expect.stringMatching(message) });
  expect((await cluster.events('job.submitted')).filter(({ position }) => position > before)).toEqual([]);
});

it('follows a pipeline through a restart of gcs and the scheduler', async () => {
  const file = fileOf({
    before: `shell: "${untilFile('restarted')}; echo before >> through"`,
    behind: 'shell: echo behind >> through, after: before',
  });
  const command = cluster.spawn(['apply', '--wait', '-f', file]);
  await until(() => /^before .* started$/m.test(command.stdout), 'the first job to start');
  const names = ['gcs', 'gcs-2', 'scheduler'];
  for (const name of names) await cluster.kill(name, { restart: false });
  touch('restarted');
  await Promise.all(names.map((name) => cluster.restart(name)));
  expect(await command.output()).toContain('2 jobs: 2 succeeded');
  expect(linesOf('through')).toEqual(['before', 'behind']);
});

it('says why nothing runs, and at Ctrl-C leaves the jobs and says how to cancel them', async () => {
  const file = fileOf({ kept: 'shell: "true", hold: true', tidy: 'shell: touch tidied, afterAny: kept' });
  const command = cluster.spawn(['apply', '--wait', '-f', file]);
  await until(() => command.stderr.includes('kept is waiting: '), 'an explanation');
  command.child.kill('SIGINT');
  const { code, stderr } = await command.done;
  const ids = /2 jobs go on; to cancel them: berth cancel (.*)/.exec(stderr)[1].split(' ');
  expect(code).toBe(130);
  expect(await client.describeJobs(ids)).toMatchObject([
    { name: 'tidy', state: 'PENDING' },
    { name: 'kept', state: 'PENDING' },
  ]);
  await cluster.output('cancel', ...ids);
  expect(await client.waitForAll(ids)).toMatchObject([{ state: 'CANCELLED' }, { state: 'CANCELLED' }]);
});

it('has an attached run wait for its parent, and fail with it', async () => {
  const [good, bad] = await Promise.all(
    ['echo 42 > answer', 'exit 1'].map((shell) => client.submit({ shell, cwd: cluster.dir, hold: true })),
  );
  const before = await head();
  const runs = [good, bad].map((parent) => cluster.berth('run', '--after', parent, '--', 'cat', 'answer'));
  const first = await cluster.event('job.submitted', {}, before);
  await cluster.event('job.submitted', {}, first.position);
  for (const job of [good, bad]) await client.command('job.release', { job });
  expect(await Promise.all(runs)).toMatchObject([
    { code: 0, stdout: '42\n' },
    { code: 1, stdout: '', stderr: expect.stringContaining(bad) },
  ]);
});

it('applies more than a request holds through a standby, whole and once', async () => {
  const standby = (await cluster.leader()) === 'gcs' ? 'gcs-2' : 'gcs';
  const url = `http://127.0.0.1:${cluster.record.ports[standby]}`;
  const through = new BerthClient({ url, token: cluster.record.token });
  // These compress to more than a NATS message holds.
  const noise = (at) => createHash('shake256', { outputLength: 1500 }).update(`${at}`).digest('base64');
  const jobs = Array.from({ length: 800 }, (_, at) => ({
    kind: 'Job',
    name: `link-${at}`,
    command: ['echo', noise(at)],
    ...(at === 0 ? { hold: true } : { after: `link-${at - 1}` }),
  }));
  const before = await head();
  await expect(through.apply([...jobs, { kind: 'Job', cpu: 'many' }])).rejects.toThrow('objects[800]: cpu: ');
  expect(await head()).toBe(before);

  const { objects } = await through.apply(jobs, { key: 'large' });
  expect((await through.apply(jobs, { key: 'large' })).objects).toEqual(objects);
  const ids = objects.map(({ name }) => name);
  const ending = through.waitForAll(ids);
  await through.command('job.cancel', { job: ids[0] });
  expect((await ending).at(-1)).toMatchObject({
    name: 'link-799',
    cancellation: { dependency: { root: { job: ids[0], outcome: 'CANCELLED' } } },
  });
});

it('sums up a large pipeline, and waits for its many jobs', async () => {
  const behind = Array.from({ length: 300 }, (_, at) => [`leaf-${at}`, 'shell: "true", after: stem']);
  const file = fileOf({ stem: 'shell: exit 1, hold: true', ...Object.fromEntries(behind) });
  const applying = cluster.spawn(['apply', '--wait', '-f', file]);
  await until(() => applying.stdout.includes('301 objects applied'), 'the submission');
  const ids = (await client.query('job.list', { limit: 301 })).jobs.map(({ id }) => id);
  const waiting = cluster.berth('wait', ...ids);
  await client.command('job.release', { job: ids.at(-1) });
  const { stdout } = await applying.done;
  expect(stdout).toContain('that cancelled leaf-0, leaf-1, leaf-2, leaf-3, leaf-4 and 295 others');
  expect(stdout.split('\n').length).toBeLessThan(20);
  const { code, stdout: lines } = await waiting;
  expect({ code, ids: lines.match(/^\S+/gm) }).toEqual({ code: 1, ids });
});

it('refuses parts that are malformed, too large or of someone else', async () => {
  const put = async (body, by = client) => (await by.bytes('objects.put', {}, { body })).result.digest;
  const applyText = async (text, times = 1) =>
    client.command('apply', { parts: Array(times).fill(await put(gzipSync(text))) });
  await expect(put(Buffer.from('[]'))).rejects.toThrow('must be gzip');
  await expect(put(gzipSync(' '.repeat(LIMITS.requestBytes + 1)))).rejects.toThrow('at most 900Ki');
  await expect(applyText('{}')).rejects.toThrow('parts[0]: expected a JSON array');
  await expect(applyText(`[${'0,'.repeat(LIMITS.appliedObjects)}0]`)).rejects.toThrow('at most 25000');
  const job = (fields) => JSON.stringify([{ kind: 'Job', shell: 'true', ...fields }]);
  await expect(applyText(job({}).padEnd(LIMITS.requestBytes), 80)).rejects.toThrow('at most 64Mi');
  const after = Array(LIMITS.parents).fill('a');
  await expect(applyText(job({ after }), 51)).rejects.toThrow('at most 1000000 dependencies');

  const tokenOf = async (role) =>
    cluster.clientOf((await client.createToken({ name: role, role, projects: ['p'] })).secret);
  const body = gzipSync(job({}));
  await expect(put(body, await tokenOf('reader'))).rejects.toMatchObject({ code: 'forbidden' });
  const parts = [await put(body, await tokenOf('submitter'))];
  await expect(client.command('apply', { parts })).rejects.toThrow('parts[0]: admin has stored none');
});

describe("a job's graph", () => {
  const submit = (job = {}) => client.submit({ command: ['true'], hold: true, ...job });
  const graphOf = async (job: string, rest = {}, as = client) =>
    (await as.query('job.graph', { job, ...rest })).jobs;

  it('is the same from each of its jobs, live or ended, and keeps to a time and to projects', async () => {
    const top = await submit({ hold: false });
    const ran = await submit({ hold: false, after: top });
    await client.wait(ran);
    const live = await submit({ after: ran });
    const failed = await submit({ afterAny: [top, live] });
    const ruledOut = await submit({ after: failed });
    const further = await submit({ after: ruledOut });
    const foreign = await submit({ project: 'other', afterFailed: live });
    await client.command('job.cancel', { job: failed });
    const graph = [
      { id: top },
      { id: ran, dependencies: { after: [top] } },
      { id: live, dependencies: { after: [ran] } },
      { id: failed, dependencies: { afterAny: [top, live] } },
      { id: ruledOut, dependencies: { after: [failed] } },
      { id: further, dependencies: { after: [ruledOut] } },
      { id: foreign, dependencies: { afterFailed: [live] } },
    ];
    for (const { id } of graph) expect(await graphOf(id)).toEqual(graph);

    const { position } = await client.query('job.get', { job: failed });
    expect(await graphOf(top, { before: position })).toEqual(graph.slice(0, 3));
    const { secret } = await client.createToken({ name: 'graphs', role: 'reader', projects: ['default'] });
    const reader = cluster.clientOf(secret);
    expect(await graphOf(top, {}, reader)).toEqual(graph.slice(0, -1));
    for (const name of ['job.graph', 'task.map'] as const)
      await expect(reader.query(name, { job: foreign })).rejects.toMatchObject({ code: 'unknown-job' });
  });

  it('reaches past a stage that is wider than its limit, with its failures first, and marks where it is cut', async () => {
    const split = await submit({ hold: false });
    const shards = await Promise.all(Array.from({ length: 30 }, () => submit({ after: split })));
    const failed = await submit({ after: split, hold: false, command: ['false'] });
    const join = await submit({ afterAny: [...shards, failed] });
    await client.wait(failed);
    const graph = await graphOf(split, { limit: 20 });
    expect([graph.length, graph[0]]).toEqual([20, { id: split, moreDependents: true }]);
    expect(graph.at(-1)).toMatchObject({ id: join, moreParents: true });
    const { afterAny } = graph.at(-1).dependencies;
    expect([afterAny.length, afterAny.at(-1)]).toEqual([18, failed]);
  });
});
