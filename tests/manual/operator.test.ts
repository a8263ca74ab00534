import { readFileSync, statSync } from 'node:fs';
import { userInfo } from 'node:os';
import { expect, it } from 'vitest';
import { findPostgresClient } from '#servers';
import { Backups, REPOSITORY, until, type RunningCommand } from '#testing';
import { COMMANDS } from '../multi-host/site.js';
import { sharedCluster } from '../use-cluster.js';
import { follow, notRun, prints, type StartOptions } from './follow.js';
import { Page } from './page.js';

const cluster = await sharedCluster({
  workers: 2,
  worker: { standInGpus: 4 },
  env: { BERTH_MIN_RUN_TIME: '1ms' },
});

const NO_SYSTEMD = notRun("CI has no systemd; tests/multi-host runs the units' commands");

/** Puts the test's own folders and account in the place of the machine's. */
const onThisMachine =
  (worker: string): NonNullable<StartOptions['edit']> =>
  (text) =>
    text
      .replace(/wss:\S+/, cluster.record.gatewayUrl)
      .replace('/var/lib/berth-worker', cluster.folder.at('workers', worker))
      .replaceAll('/shared/', cluster.at('shared-'))
      .replace('--user berth-task', `--user ${userInfo().username}`)
      .replace('-g berth-task', `-g ${userInfo().gid}`);

const sampleOutputOf = (page: string): string =>
  new Page(page).blocks.find(({ language }) => language === 'text')!.text;

const runJob = async () => (await cluster.client.wait(await cluster.client.submit({ command: ['true'] }))).id;

async function livingNodes(): Promise<string[]> {
  const { nodes } = await cluster.client.query('node.list', {});
  return nodes.filter(({ state }) => state === 'ALIVE' || state === 'DRAINING').map(({ name }) => name);
}

it('docs/operating.md', () =>
  follow('docs/operating.md', cluster, {
    blocks: {
      'docker compose up': notRun("CI has no Docker engine; tests/compose.test.ts runs the file's commands"),
      'systemctl enable --now berth@gcs': NO_SYSTEMD,
      'systemctl enable --now berth-worker': NO_SYSTEMD,
      ...Object.fromEntries(Object.values(COMMANDS).map((key) => [key, notRun('tests/multi-host runs it')])),
    },
  }));

it('docs/workers.md', async () => {
  let worker: RunningCommand;
  await follow('docs/workers.md', cluster, {
    blocks: {
      'berth worker': async (block) => {
        worker = block.start({ edit: (text) => `exec ${onThisMachine('gpu-7')(text)}` });
        await cluster.event('node.registered', { node: 'gpu-7' });
      },
      'berth nodes': prints(/^gpu-7\n.*\ngpu-7 +ALIVE .* zone=a/),
    },
  });
  worker!.child.kill('SIGTERM');
  expect((await worker!.done).code).toBe(0);
  await cluster.death('gpu-7');
});

it('docs/security.md', () =>
  follow('docs/security.md', cluster, {
    blocks: {
      'token revoke': prints(/ ci +submitter +builds, ?tools /, 'ci is revoked'),
      'hf-token.txt': async (block) => {
        block.shell.write('hf-token.txt', 'twelve-chars\n');
        for (const worker of await livingNodes()) await block.run({ edit: onThisMachine(worker) });
      },
      '--secret': prints('the token has 12 characters'),
      '/shared/': async (block) => {
        await block.run({ edit: onThisMachine('') });
        const modes = ['results', 'vision'].map(
          (name) => statSync(cluster.at(`shared-${name}`)).mode & 0o7777,
        );
        expect(modes).toEqual([0o2770, 0o700]);
      },
    },
  }));

it('docs/sharing.md', () =>
  follow('docs/sharing.md', cluster, {
    blocks: {
      'berth shares': async (block) => {
        await prints('8Gi of memory and 8 GPUs', /speech +1 +GPUs +6 +6 /, /vision +1 +GPUs +4 /)(block);
        await until(async () => /6 running/.test(await cluster.output('why', 'sweep')));
      },
      'berth why': prints(/^started\n/, /preempted to make room .* within its project's guarantee/),
    },
  }));

it('docs/draining.md', async () => {
  await follow('docs/draining.md', cluster, {
    blocks: {
      'so that you can reboot': prints('local-1 is empty\nlocal-1 is undrained'),
      '--draining': prints(/local-1 +DRAINING .* maintenance /),
      '--at': prints('MAINTENANCE', 'is called off'),
    },
  });
});

it('docs/backup.md', async () => {
  const major = Number(readFileSync(cluster.folder.at('postgres', 'PG_VERSION'), 'utf8'));
  const standIns: Record<string, string> = {};
  let libraries: object | undefined;
  for (const program of ['psql', 'pg_dump', 'pg_restore'] as const) {
    const { command, env } = await findPostgresClient(program, major);
    standIns[program] = `#!/bin/sh\nexec ${command} "$@"`;
    libraries = env;
  }
  const { hostname, port, username, password } = new URL(cluster.databaseUrl());
  const backups = new Backups(cluster);
  await backups.sql('postgres', 'CREATE ROLE gcs');
  const kept = await runJob();
  let lost = '';

  await follow('docs/backup.md', cluster, {
    standIns,
    env: { ...libraries, PGHOST: hostname, PGPORT: port, PGUSER: username, PGPASSWORD: password },
    blocks: {
      pg_dump: async (block) => {
        await block.run();
        lost = await runJob();
      },
      'audit verify': prints(/^ok: /m),
    },
  });

  expect((await cluster.client.query('job.get', { job: kept })).state).toBe('SUCCEEDED');
  await expect(cluster.client.query('job.get', { job: lost })).rejects.toMatchObject({ code: 'unknown-job' });
  await cluster.event('timeline.started', { reason: 'restored' });
});

it('docs/autoscaling.md', async () => {
  await follow('docs/autoscaling.md', cluster, { blocks: { 'scale status': prints(/^(.*small-.*\n){2}/m) } });
  await until(async () => (await livingNodes()).length === 2);
});

it('docs/whatif.md', async () => {
  await runJob();
  await follow('docs/whatif.md', cluster, {
    standIns: { sacct: `#!/bin/sh\ncat ${REPOSITORY}examples/whatif/jobs.psv` },
    blocks: {
      '--html': prints(sampleOutputOf('docs/whatif.md')),
      '--since': prints('After: add 2 nodes'),
      'TZ=UTC sacct': async (block) => {
        const [columns] = readFileSync(`${REPOSITORY}examples/whatif/jobs.psv`, 'utf8').split('\n');
        expect(block.text).toContain(columns.replaceAll('|', ','));
        await prints('The fleet is 20 nodes')(block);
      },
    },
  });
});

it('docs/memory.md', () =>
  follow('docs/memory.md', cluster, { blocks: { 'berth why': prints(/128Mi.*256Mi/s) } }));
