import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'nats';
import { expect, it, onTestFinished } from 'vitest';
import { gpuSlice, STREAMS } from '#contracts';
import { findNats } from '#servers';
import { REPOSITORY, RunningCommand, until } from '#testing';
import { sharedCluster } from './use-cluster.js';

const team = { project: 'vision', user: 'vision', password: 'vision-secret' };
const cluster = await sharedCluster({ natsTeams: [team] });
const { client } = cluster;

function example(file, token, ...args) {
  const env = {
    NATS_URL: cluster.record.natsUrl,
    NATS_USER: team.user,
    NATS_PASSWORD: team.password,
    BERTH_TOKEN: token,
  };
  const command = new RunningCommand([process.execPath, `${REPOSITORY}examples/${file}`, ...args], { env });
  onTestFinished(() => void command.child.kill('SIGKILL'));
  return command;
}

it('submits a job with one raw request, once for each key', async () => {
  const { secret } = await client.createToken({ name: 'bot', role: 'submitter', projects: ['vision'] });
  const submit = () => example('submit-over-nats.mjs', secret, 'key-1', 'echo', 'hi').output();
  const id = await submit();
  expect(await submit()).toBe(id);
  expect(await client.wait(id.trim())).toMatchObject({ state: 'SUCCEEDED', project: 'vision' });
});

it('bills each attempt once, across a restart and a rebuilt stream', async () => {
  const gpus = [0, 1].map((index) => ({ index, uuid: `GPU-${index}`, model: 'A100' }));
  await client.command('apply', { objects: [gpuSlice('local-1', gpus)] });
  const { secret } = await client.createToken({
    name: 'billing',
    role: 'reader',
    projects: ['vision', 'speech'],
  });
  const expected = { vision: 0, speech: 0 };
  const use = async (project, gpu) => {
    const { id } = await client.wait(await client.submit({ project, gpu, command: ['sleep', '0.1'] }));
    const [{ startedAtMs, endedAtMs }] = (await client.query('job.attempts', { job: id })).ended;
    if (project in expected) expected[project] += (gpu * (endedAtMs - startedAtMs)) / 3_600_000;
  };
  const expectBooks = async (billing) => {
    const { position } = (await cluster.events('attempt.ended')).at(-1);
    await until(() =>
      [...billing.stdout.matchAll(/"position":(\d+)/g)].some(([, at]) => Number(at) >= position),
    );
    const { gpuHours } = JSON.parse(readFileSync(cluster.at('books.json'), 'utf8'));
    expect(gpuHours).toEqual({
      vision: expect.closeTo(expected.vision, 12),
      speech: expect.closeTo(expected.speech, 12),
    });
  };

  await use('speech', 0.25);
  const first = example('billing.mjs', secret, cluster.at('books.json'));
  await use('other', 1);
  await use('vision', 2);
  await expectBooks(first);
  first.child.kill('SIGKILL');
  await first.done;

  await use('speech', 1);
  const second = example('billing.mjs', secret, cluster.at('books.json'));
  await expectBooks(second);

  const nats = await connect(cluster.natsOptions);
  onTestFinished(() => nats.close());
  const { streams } = await nats.jetstreamManager();
  const { messages } = (await streams.info(STREAMS.events)).state;
  await streams.delete(STREAMS.events);
  await until(() =>
    streams.info(STREAMS.events).then(
      ({ state }) => state.messages >= messages,
      () => false,
    ),
  );
  await use('vision', 0.5);
  await expectBooks(second);
});

it('prints accounts that nats-server accepts', async () => {
  writeFileSync(cluster.at('password'), '1 "quoted" \\ $word\n');
  const env = { BERTH_NATS_PASSWORD: 'services-secret' };
  const accounts = await cluster.spawn(['nats-config', '--team', 'vision=password'], { env }).output();
  expect(accounts).toContain('berth.v1.events.*.*.vision');
  writeFileSync(cluster.at('accounts.conf'), accounts);
  writeFileSync(cluster.at('server.conf'), 'include accounts.conf\n');
  const { command, env: serverEnv } = await findNats();
  expect(() =>
    execFileSync(command, ['-t', '-c', cluster.at('server.conf')], { env: serverEnv, stdio: 'pipe' }),
  ).not.toThrow();
});
