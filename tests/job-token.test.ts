import { expect, it, onTestFinished } from 'vitest';
import { BerthClient } from '#client';
import { familyOf, operations } from '#contracts';
import { until } from '#testing';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({ replicas: { autoscaler: 0 } });
const { client } = cluster;
const codeOf = (call) =>
  call.then(
    () => 'ok',
    ({ code }) => code,
  );

/** A job that runs, and a client with what its task was given. */
async function running() {
  const job = await client.submit({
    shell: 'echo $BERTH_JOB_URL $BERTH_JOB_TOKEN; sleep 600',
    jobToken: true,
    cpu: 0.1,
  });
  onTestFinished(() => client.command('job.cancel', { job, force: true }));
  const [url, token] = (await until(() => cluster.output('logs', job))).split(' ');
  return { job, url, token, own: new BerthClient({ url, token }) };
}

it("a job's token is good for a few operations on that job, and for nothing else", async () => {
  const [{ job, url, own }, other] = await Promise.all([running(), running()]);
  const allowed = [];
  for (const name of Object.keys(operations).filter((it) => familyOf(it) !== 'internal' && it !== 'job.logs'))
    if ((await codeOf(own.command(name, { noSuchField: true }))) !== 'forbidden') allowed.push(name);
  expect(allowed.sort()).toEqual([
    'job.attempts',
    'job.cancel',
    'job.get',
    'job.requeue',
    'job.signal',
    'queue.list',
    'task.list',
    'tunnel.open',
    'whoami',
  ]);
  expect((await own.query('queue.list', {})).jobs.map(({ id }) => id)).toEqual([job]);
  const { tunnel } = await client.command('tunnel.open', { job, kind: 'exec' });
  const refusals = [
    own.query('job.get', { job: other.job }),
    own.command('job.cancel', { job: other.job }),
    own.command('tunnel.open', { job: other.job, kind: 'exec' }),
    own.bytes('output.read', { job: other.job }),
    own.bytes('environment.put', {}),
  ];
  expect(new Set(await Promise.all(refusals.map(codeOf)))).toEqual(new Set(['forbidden']));
  expect(await codeOf(own.bytes('tunnel.read', { tunnel, channel: 0, offset: 0 }))).not.toBe('ok');
  expect(await codeOf(new BerthClient({ url, token: cluster.record.token }).query('whoami', {}))).toBe(
    'unauthenticated',
  );
});

it('ends with its attempt, cannot be made from another, and is in no event', async () => {
  const { job, url, token, own } = await running();
  await own.command('job.requeue', { job });
  const { data } = await until(async () => (await cluster.events('attempt.started', { job }))[1]);
  const forged = token.replace(/\.[^.]+\./, `.${data.attempt}.`);
  for (const stale of [token, forged])
    for (const place of [url, cluster.record.httpUrl])
      expect(await codeOf(new BerthClient({ url: place, token: stale }).query('job.get', { job }))).toBe(
        'unauthenticated',
      );
  expect(await cluster.events('attempt.requeued', { job })).toMatchObject([{ actor: `${job}/0` }]);
  expect(JSON.stringify(await cluster.events())).not.toContain(token);
});

it("lets a gang's leader run a command in another member, and requeue the job, with berth's own commands", async () => {
  const line = `berth() { "$BERTH_NODEJS" "$BERTH_PROGRAMS/cli.js" "$@"; }
    [ $BERTH_RANK = 0 ] || exec sleep 600
    [ $BERTH_ATTEMPT = 1 ] && berth requeue $BERTH_JOB_ID >/dev/null && exit
    berth exec $BERTH_JOB_ID --task 1 --cwd / -e A=b -- sh -c 'echo $BERTH_RANK $BERTH_ATTEMPT $A $PWD'`;
  expect(
    await cluster.berth('run', '--gang', '2', '--ends-with-leader', '--job-token', '--shell', line),
  ).toMatchObject({ code: 0, stdout: '1 2 b /\n' });
});
