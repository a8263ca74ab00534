import { connect, createInbox } from 'nats';
import { afterAll, expect, it } from 'vitest';
import { BerthClient } from '#client';
import { pathOf, STREAMS, subjectOf, type Reply } from '#contracts';
import { until } from '#testing';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({ replicas: { gcs: 2, nats: 3, autoscaler: 0 } });
const { client } = cluster;
const { ports, token } = cluster.record;
const nats = await connect(cluster.natsOptions);
afterAll(() => nats.close());

const NEVER_FITS = { command: ['true'], cpu: 64 };
const urlOf = (name: string) => `http://127.0.0.1:${ports[name]}`;
/** Every id ends in a tag of the term that made it. */
const termOf = (id: string) => id.split('-')[1];

async function roles() {
  const leader = await cluster.leader();
  return { leader, standby: leader === 'gcs' ? 'gcs-2' : 'gcs' };
}

/** Submitters that keep the leader in the middle of commits. They try the given gcs first. */
function keepSubmitting(...names: string[]) {
  const submitter = new BerthClient({ url: names.map(urlOf), token, retryForMs: 100_000 });
  const jobs: string[] = [];
  let stopping = false;
  const loops = Array.from({ length: 4 }, async () => {
    while (!stopping) jobs.push(await submitter.submit(NEVER_FITS));
  });
  return {
    jobs,
    async stop() {
      stopping = true;
      await Promise.all(loops);
    },
  };
}

async function expectEachOnce(jobs: string[], after: number) {
  const submitted = (await cluster.events('job.submitted')).filter(({ position }) => position > after);
  expect(submitted.map(({ data }) => data.job).sort()).toEqual(jobs.toSorted());
}

const head = async () => (await client.query('events.list', { limit: 1 })).head.position;

it("has the standby take over after the leader's kill -9, while clients retry by themselves", async () => {
  const running = await client.submit({ shell: 'until [ -e gate ]; do sleep 0.1; done', cwd: cluster.dir });
  await until(async () => (await cluster.events('attempt.started')).length === 1);
  const { leader, standby } = await roles();
  const before = await head();
  const load = keepSubmitting(leader, standby);
  await until(() => load.jobs.length >= 10);

  await cluster.kill(leader, { restart: false });

  await until(() => termOf(load.jobs.at(-1)!) !== termOf(running));
  await load.stop();
  await expectEachOnce(load.jobs, before);
  await client.wait(await client.submit({ command: ['touch', cluster.at('gate')] }));
  expect((await client.wait(running)).state).toBe('SUCCEEDED');
  expect(await cluster.events('attempt.placed')).toHaveLength(2);
  await cluster.restart(leader);
});

it('lets a leader that was frozen commit nothing, publish nothing out of order and answer nothing stale', async () => {
  const { leader, standby } = await roles();
  const job = await client.submit(NEVER_FITS);
  const revoked = await client.createToken({ name: 'revoked', role: 'administrator' });
  const before = await head();
  const load = keepSubmitting(leader, standby);
  await until(() => load.jobs.length >= 10);

  await cluster.freeze(leader);
  await cluster.leader([standby]);
  const successor = new BerthClient({ url: urlOf(standby), token });
  await successor.command('job.cancel', { job });
  await successor.command('token.revoke', { token: 'revoked' });
  const takenOverAt = (await successor.query('events.list', { limit: 1 })).head.position;

  // These wait in the frozen leader's sockets. In its memory the job is pending and the token good.
  const overHttp = (name, secret: string, input: object) =>
    fetch(urlOf(leader) + pathOf(name), {
      method: 'POST',
      headers: { authorization: `Bearer ${secret}` },
      body: JSON.stringify(input),
    }).then((response) => response.json() as Promise<Reply>);
  const asked = overHttp('job.get', token, { job });
  const submitted = overHttp('job.submit', revoked.secret, NEVER_FITS);
  const answers: Reply[] = [];
  const inbox = createInbox();
  nats.subscribe(inbox, { callback: (_, message) => void answers.push(message.json()) });
  nats.publish(subjectOf('job.get'), JSON.stringify({ token, input: { job } }), { reply: inbox });
  await until(() => answers.length > 0);
  await cluster.resume(leader);

  answers.push(await asked);
  expect(await submitted).toMatchObject({ ok: false });
  await until(async () => (await cluster.metric(leader, 'berth_gcs_leading')) === 0);
  await load.stop();
  for (const answer of answers)
    expect(answer.ok ? answer.result.state : answer.error.code).toMatch(/^(CANCELLED|unavailable)$/);
  await expectEachOnce(load.jobs, before);
  const later = (await cluster.events('job.submitted')).filter(({ position }) => position > takenOverAt);
  expect(later.filter(({ data }) => termOf(data.job) === termOf(job))).toEqual([]);

  const end = await head();
  const positions: number[] = [];
  const reader = await nats.jetstream().consumers.get(STREAMS.events);
  for await (const message of await reader.consume())
    if (positions.push(Number(message.json<{ sequence: string }>().sequence)) >= end) break;
  expect(positions).toEqual(Array.from({ length: end }, (_, index) => index + 1));
  await cluster.verify();
});
