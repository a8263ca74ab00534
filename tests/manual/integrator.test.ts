import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { until } from '#testing';
import { sharedCluster } from '../use-cluster.js';
import { follow, prints, type Step } from './follow.js';
import { Page } from './page.js';

const team = { project: 'vision', user: 'vision', password: 'vision-secret' };
const cluster = await sharedCluster({
  worker: { standInGpus: 1 },
  replicas: { autoscaler: 0 },
  natsTeams: [team],
});
const { client } = cluster;

it('docs/api.md', () =>
  follow('docs/api.md', cluster, {
    blocks: {
      'first.py': prints(/^hello from Python\nSUCCEEDED\n$/),
      'first.mjs': prints(/^hello from Node\nSUCCEEDED\n$/),
      'more.mjs': prints(/^failed: 1\nprepare SUCCEEDED\ntrain SUCCEEDED\napple\npear\n$/),
      'past.mjs': prints('It was PENDING, and is SUCCEEDED.'),
    },
  }));

/** A plain subscriber hears only what comes after it has subscribed, so jobs are run until it has heard one. */
const hears =
  (text: string): Step =>
  async (block) => {
    const listener = block.start();
    await until(async () => {
      await client.wait(await client.submit({ project: team.project, command: ['true'] }));
      return listener.stdout.includes(text) || listener.child.exitCode !== null;
    });
    expect(listener.stdout, listener.stderr).toContain(text);
    await block.interrupt();
  };

it('docs/bus.md', async () => {
  const { secret } = await client.createToken({ name: 'bot', role: 'submitter', projects: [team.project] });
  const shell = await follow('docs/bus.md', cluster, {
    env: {
      BERTH_URL: cluster.record.httpUrl,
      BERTH_TOKEN: secret,
      BERTH_NATS_PASSWORD: cluster.record.natsPassword,
      NATS_URL: cluster.record.natsUrl,
      NATS_USER: team.user,
      NATS_PASSWORD: team.password,
    },
    blocks: {
      'berth events': prints(/"type":"job.ended".*"project":"vision"/),
      'watch.mjs': hears(' SUCCEEDED\n'),
      'subscribe.mjs': hears('"type":"job.ended"'),
      'consume.mjs': hears('berth.v1.events.job.ended.vision'),
    },
  });
  expect(readFileSync(`${shell.cwd}/accounts.conf`, 'utf8')).toContain('berth.v1.events.*.*.vision');
});

it('docs/audit.md', () =>
  follow('docs/audit.md', cluster, {
    blocks: {
      'audit who': prints(/ experiment +default +admin +RUNNING /, /^attempt +admin .* GPU 0$/m),
      'audit usage': prints(/^default +admin +1 /m),
      'audit export': prints(/^ok: /, 'job.ended'),
      sha256sum: async (block) => {
        const exported = readFileSync(`${block.shell.cwd}/ledger.jsonl`, 'utf8').trim().split('\n');
        const { hash } = JSON.parse(exported.at(-1)!) as { hash: string };
        expect((await block.run()).stdout).toBe(`${hash}\n`);
      },
    },
  }));

it('docs/packing.md', () => {
  const shown = new Page('docs/packing.md').blocks.find(({ language }) => language === 'text');
  return follow('docs/packing.md', cluster, { blocks: { 'berth simulate': prints(shown!.text) } });
});
