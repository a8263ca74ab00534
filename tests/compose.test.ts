import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import pg from 'pg';
import { expect, it, onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { MARK, markOf } from '#local-cluster';
import { findNats, freePort, startPostgres } from '#servers';
import { postgresTemplate, REPOSITORY, RunningCommand, until } from '#testing';
import { ownSandbox } from './use-cluster.js';

const SERVICES = ['autoscaler', 'scheduler', 'worker-gateway', 'gcs'];
const read = (path: string) => readFileSync(REPOSITORY + path, 'utf8');

async function query(url: string, statements: string[]) {
  const client = new pg.Client(url);
  await client.connect();
  for (const statement of statements) await client.query(statement);
  await client.end();
}

/** The Compose file with its variables filled in, and its hosts, ports and folders moved to this machine. */
async function composeHere(secrets: Record<string, string>, dir: string, postgresPort: number) {
  const ports: Record<string, number> = { 5432: postgresPort };
  for (const port of [4222, 8222, 7400, 7401, 7402, 7403]) ports[port] = await freePort();
  const text = read('docker-compose.yml')
    .replace(/\b(5432|[48]222|740[0-3])\b/g, (port) => String(ports[port]))
    .replace(/0\.0\.0\.0|(?<=\/\/|@)(postgres|nats|gcs|worker-gateway)(?=:\d)/g, '127.0.0.1')
    .replace(/\/var\/lib\/berth|(?<=")\/data/g, dir)
    .replaceAll('/etc/berth/providers', `${REPOSITORY}deploy/compose/providers`)
    .replace('--user=node', `--user=${userInfo().username}`)
    .replace(/\$\{(\w+)[^}]*\}/g, (_, name: string) => secrets[name]);
  return parse(text, { merge: true });
}

it("runs a job with the Compose file's commands and settings, as plain processes", async () => {
  const box = ownSandbox();
  box.folder.create();
  const start = ([program, ...args]: string[], settings: object = {}) => {
    const env = { ...settings, PATH: `${REPOSITORY}bin:${process.env.PATH}`, [MARK]: markOf(box.folder) };
    return box.spawn(args, { program, env });
  };
  await new RunningCommand([`${REPOSITORY}deploy/compose/write-env.sh`], { cwd: box.dir }).output();
  expect(statSync(box.at('.env')).mode & 0o777).toBe(0o600);
  const lines = readFileSync(box.at('.env'), 'utf8').trim().split('\n');
  const secrets = Object.fromEntries(lines.map((line) => line.split('=')));
  const port = await freePort();
  mkdirSync(box.at('volume'));
  const { services, configs } = await composeHere(secrets, box.at('volume'), port);
  const berth = (name: string) => start(['berth', ...services[name].command], services[name].environment);

  // Compose orders nothing here, so the services start before what they need.
  const running = SERVICES.map(berth);
  writeFileSync(box.at('nats.conf'), configs.nats.content);
  start([(await findNats()).command, '--config', box.at('nats.conf')]);
  const postgres = await startPostgres(box.folder.path, { port, template: await postgresTemplate() });
  onTestFinished(() => postgres.stop());
  const statements = read('deploy/compose/databases.sql')
    .replace(
      /:'(\w+)_password'/g,
      (_, role: string) => `'${secrets[`BERTH_${role.toUpperCase()}_DATABASE_PASSWORD`]}'`,
    )
    .split('\n')
    .filter((line) => line.endsWith(';'));
  await query(postgres.url('postgres'), ['DROP DATABASE gcs', 'DROP DATABASE autoscaler', ...statements]);

  for (const [index, name] of SERVICES.entries()) {
    const { healthcheck, environment } = services[name];
    const get = (path: string) => fetch(`http://127.0.0.1:${environment.BERTH_PORT}${path}`);
    const isReady = () => {
      expect(running[index].child.exitCode, running[index].stdout).toBeNull();
      return get('/readyz').then(
        ({ ok }) => ok,
        () => false,
      );
    };
    await until(
      async () => (await isReady()) && (await start(healthcheck.test.slice(1), environment).done).code === 0,
      name,
      180_000,
    );
    expect((await get('/healthz')).status).toBe(200);
    expect(await (await get('/metrics')).text()).toContain('\nberth_nats_connected ');
  }
  const { entrypoint, command, environment } = services['worker-token'];
  await start([...entrypoint, ...command], environment).output();
  berth('worker');

  expect(await start(['berth', 'run', '--', 'echo', 'composed'], environment).output()).toBe('composed\n');
  const crossed = services.autoscaler.environment.BERTH_DATABASE_URL.replace(/autoscaler$/, 'gcs');
  await expect(query(crossed, [])).rejects.toThrow('permission denied for database');
  for (const { child } of running) child.kill('SIGTERM');
  expect((await Promise.all(running.map(({ done }) => done))).map(({ code }) => code)).toEqual([0, 0, 0, 0]);
  for (const [index, { stdout, stderr }] of running.entries()) {
    for (const line of (stdout + stderr).trim().split('\n'))
      expect(JSON.parse(line)).toMatchObject({ service: SERVICES[index], msg: expect.any(String) });
    for (const secret of Object.values(secrets)) expect(stdout).not.toContain(secret);
  }
}, 300_000);

const compose = [['docker', 'compose'], ['docker-compose']].find(([program, ...args]) =>
  spawnSync(program, [...args, 'version'], { encoding: 'utf8' }).stdout?.startsWith('Docker Compose'),
);

it.runIf(compose)('is valid to Compose, where that is installed, but not without its secrets', async () => {
  const box = ownSandbox();
  const config = (envFile: string) =>
    new RunningCommand([...compose!, '--env-file', envFile, 'config', '--quiet'], { cwd: REPOSITORY }).done;
  await new RunningCommand([`${REPOSITORY}deploy/compose/write-env.sh`, box.at('.env')]).output();
  expect(await config(box.at('.env'))).toEqual({ code: 0, stdout: '', stderr: '' });
  expect(await config('/dev/null')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('write-env.sh'),
  });
});
