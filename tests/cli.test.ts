import { createHash } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { freePort } from '#servers';
import { BERTH, RunningCommand, until } from '#testing';
import { ownSandbox, sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({ workers: 2 });
const { client } = cluster;
const sortedLines = (text) => text.trimEnd().split('\n').sort();

/** A pipeline in which `berth` is the program under test. */
function shell(line) {
  const env = { BERTH_DIR: cluster.folder.path };
  return new RunningCommand(['sh', '-c', `berth() { "$0" "$@"; }; ${line}`, BERTH], { env, cwd: cluster.dir })
    .done;
}

async function named(name) {
  return (await client.query('job.list', { search: name })).jobs[0];
}

async function running(job) {
  const id = await client.submit({ command: ['sleep', '600'], ...job });
  await until(async () => (await client.query('job.get', { job: id })).state === 'RUNNING');
  return id;
}

describe('berth run', () => {
  it("keeps the streams apart, and exits with the task's code", async () => {
    const outcome = await cluster.berth('run', '--', 'sh', '-c', 'echo hi; printf oops >&2; exit 3');
    expect(outcome).toMatchObject({ code: 3, stdout: 'hi\n', stderr: expect.stringMatching(/oops$/) });
  });

  it('passes on any bytes, from the folder it was run in', async () => {
    const bytes = Buffer.from(Array.from({ length: 300_000 }, (_, at) => (at * 7) % 256));
    writeFileSync(cluster.at('bytes'), bytes);
    const { stdout } = await shell('berth run cat bytes | sha256sum');
    expect(stdout).toContain(createHash('sha256').update(bytes).digest('hex'));
  });

  it.each([
    [['no-such-program'], 127, 'no-such-program'],
    [['--cwd', '/no/such/folder', 'true'], 127, '/no/such/folder'],
    [['/dev/null'], 126, 'permission denied'],
    [['--shell', 'kill -TERM $$'], 143, 'killed by SIGTERM'],
    [['--timeout', '200ms', 'sleep', '600'], 124, 'ran past its timeout of 200ms on'],
    [['--memory', '512', 'true'], 2, '--memory: is under a megabyte'],
    [['--memroy', '1Gi', 'true'], 2, 'Did you mean --memory?'],
  ])('%j exits with %i and the reason', async (args, code, reason) => {
    expect(await cluster.berth('run', ...args)).toEqual({
      code,
      stdout: '',
      stderr: expect.stringContaining(reason),
    });
  });

  it("gives an array's output as whole lines, and one task's as it was", async () => {
    const line = 'printf "start $BERTH_TASK_INDEX "; sleep 0.3; printf end';
    const output = await cluster.output('run', '--array', '3', '--name', 'lines', '--shell', line);
    expect(sortedLines(output)).toEqual(['start 0 end', 'start 1 end', 'start 2 end']);
    const { id } = await named('lines');
    expect((await cluster.berth('logs', id, '--task', '1')).stdout).toBe('start 1 end');
    expect(sortedLines(await cluster.output('logs', id, '--prefix'))[2]).toBe('[2] start 2 end');
  });

  it('says why it waits, and cancels on Ctrl-C', async () => {
    const run = cluster.spawn(['run', '--name', 'huge', '--cpu', '1000', 'true']);
    await until(() => /is waiting\. .*both nodes/.test(run.stderr));
    run.child.kill('SIGINT');
    expect(await run.done).toMatchObject({ code: 130, stdout: '' });
    expect((await named('huge')).state).toBe('CANCELLED');
  });

  it('cancels without a word when its reader goes away', async () => {
    const outcome = await shell(
      `berth run --name chatty --shell 'while echo y; do sleep 0.05; done' | head -1`,
    );
    expect(outcome.stdout).toBe('y\n');
    expect(outcome.stderr).not.toMatch(/pipe/i);
    expect((await client.wait((await named('chatty')).id)).state).toBe('CANCELLED');
  });

  it('ships a folder, less what is ignored', async () => {
    mkdirSync(cluster.at('project/sub'), { recursive: true });
    const files = { '.gitignore': '.env', 'sub/.env': '', 'sub/go': '#!/bin/sh\nls -A' };
    for (const [path, text] of Object.entries(files))
      writeFileSync(cluster.at('project', path), text, { mode: 0o755 });
    expect(await cluster.output('run', '--workdir', 'project', '--cwd', 'sub', './go')).toBe('go');
  });

  it('loses and repeats no output when gcs is killed', async () => {
    const run = cluster.spawn([
      'run',
      '--shell',
      'echo before; until [ -e killed ]; do sleep 0.05; done; echo after',
    ]);
    await until(() => run.stdout !== '');
    await cluster.kill('gcs');
    writeFileSync(cluster.at('killed'), '');
    expect(await run.done).toMatchObject({ code: 0, stdout: 'before\nafter\n' });
  });
});

it('waits for jobs, cancels them, lists them and explains them', async () => {
  const good = await cluster.output('run', '--detach', '--name', 'a\x1b[2Jb', 'true');
  const slow = await running();
  expect((await cluster.berth('wait', good)).code).toBe(0);
  expect(await cluster.berth('cancel', 'missing', slow)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining(slow),
  });
  expect(await cluster.berth('wait', good, slow)).toMatchObject({
    code: 1,
    stdout: `${good} succeeded\n${slow} was cancelled by admin\n`,
  });
  expect(await cluster.json('jobs', '--limit', '2')).toMatchObject([
    { id: slow, state: 'CANCELLED' },
    { id: good, state: 'SUCCEEDED', name: 'a\x1b[2Jb' },
  ]);
  expect(await cluster.output('jobs', '--state', 'succeeded')).toContain('a\\u001b[2Jb');
  expect(await cluster.output('why', slow)).toContain('CANCELLED');
});

it('creates, shows and removes a group', async () => {
  await cluster.output(
    'group',
    'create',
    'pair',
    '--bundle',
    'cpu=1,count=2',
    '--strategy',
    'strict-spread',
    '--wait',
  );
  const { state, bundles } = await cluster.json('group', 'show', 'pair');
  expect([state, ...bundles.map(({ node }) => node).sort()]).toEqual(['CREATED', 'local-1', 'local-2']);
  expect(await cluster.output('run', '--group', 'pair', '--bundle', '1', 'printenv', 'BERTH_NODE')).toBe(
    bundles[1].node,
  );
  await cluster.output('group', 'remove', 'pair');
  expect(await cluster.json('group', 'list')).toEqual([]);
});

it('applies all of a file or none of it', async () => {
  const apply = (input) => cluster.spawn(['apply', '-f', '-', '--json'], { input }).done;
  const job = '{kind: Job, name: applied, command: [pwd]}';
  const refused = await apply(`${job}\n---\n{kind: Job, shell: x, group: nowhere}`);
  expect(refused).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining('standard input:3 (document 2)'),
  });
  expect(await named('applied')).toBeUndefined();
  const [{ name: id }] = JSON.parse((await apply(job)).stdout);
  expect(await cluster.output('logs', '--follow', id)).toBe(cluster.dir);
});

it('drains until the node is empty, and fails if it is undrained meanwhile', async () => {
  const job = await running({ selector: 'berth.dev/node=local-2' });
  const drain = cluster.spawn(['drain', 'local-2']);
  await until(() => drain.stderr.includes(`still holds 1 task (${job})`));
  expect(await cluster.json('nodes', '--draining')).toMatchObject([{ name: 'local-2', state: 'DRAINING' }]);
  await cluster.output('undrain', 'local-2');
  expect((await drain.done).code).toBe(1);

  expect(await cluster.output('drain', 'local-2', '--deadline', '1s')).toBe('local-2 is empty');
  expect(await cluster.output('nodes')).toMatch(/local-2 +DRAINING +0\/4 .* maintenance/);
  await client.command('job.cancel', { job });
  await client.command('node.undrain', { node: 'local-2' });
});

it('reaches a remote cluster with a token, until that is revoked', async () => {
  writeFileSync(
    cluster.at('token'),
    await cluster.output('token', 'create', 'ci', '--role', 'reader', '--project', 'a,b'),
  );
  const env = { BERTH_DIR: cluster.at('none'), BERTH_URL: cluster.record.httpUrl, BERTH_TOKEN_FILE: 'token' };
  const whoami = () => cluster.spawn(['whoami'], { env }).done;
  expect((await whoami()).stdout).toContain('(reader in a, b)');
  expect(await cluster.json('token', 'list')).toContainEqual(expect.objectContaining({ name: 'ci' }));
  await cluster.output('token', 'revoke', 'ci');
  expect(await whoami()).toMatchObject({ code: 1, stdout: '' });
});

it('prints events as JSON Lines from a position', async () => {
  const events = (await cluster.output('events', '--from', '2', '--json'))
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(events).toEqual((await cluster.events()).slice(1, events.length + 1));
  expect(events[0].position).toBe(2);
});

it('says so when no cluster is up, also when one has left its record behind', async () => {
  const sandbox = ownSandbox();
  const refusal = { code: 1, stdout: '', stderr: expect.stringContaining('no cluster is up') };
  expect(await sandbox.berth('jobs', '--json')).toEqual(refusal);
  mkdirSync(sandbox.folder.path, { recursive: true });
  const record = { ...cluster.record, httpUrl: `http://127.0.0.1:${await freePort()}` };
  writeFileSync(sandbox.folder.at('cluster.json'), JSON.stringify(record));
  expect(await sandbox.berth('wait', 'j1')).toEqual(refusal);
});
