import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { get } from 'node:https';
import { join } from 'node:path';
import { afterAll, expect, it, onTestFinished } from 'vitest';
import { mainOf } from '#local-cluster';
import { freePort, isListening, startNats, startPostgres, until } from '#servers';
import { postgresTemplate } from '#testing';
import { scratchFolder } from './stand-alone.js';

const folder = scratchFolder();
const tls = { cert: join(folder, 'cert.pem'), key: join(folder, 'key.pem'), ca: join(folder, 'cert.pem') };
const selfSigned = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=berth';
execFileSync(
  'openssl',
  [...selfSigned.split(' '), '-addext', 'subjectAltName=IP:127.0.0.1', '-keyout', tls.key, '-out', tls.cert],
  { stdio: 'ignore' },
);
const postgres = await startPostgres(folder, { tls, template: await postgresTemplate() });
const nats = await startNats(folder, { tls });
afterAll(() => Promise.all([postgres.stop(), nats.stop()]));

const port = await freePort();

function startGcs(settings: object) {
  const env = {
    BERTH_PORT: String(port),
    BERTH_DATABASE_URL: postgres.url().replace(/&sslrootcert=.*/, ''),
    BERTH_NATS_URL: nats.url,
    BERTH_NATS_USER: nats.user,
    BERTH_NATS_PASSWORD: nats.password,
    BERTH_SERVICE_TOKEN: 's'.repeat(20),
    BERTH_ADMIN_TOKEN: 'a'.repeat(20),
    ...settings,
  };
  const child = spawn(process.execPath, [mainOf('gcs')], { env, stdio: ['ignore', 'pipe', 'inherit'] });
  const gcs = { child, log: '', exit: once(child, 'close') };
  // The next test's gcs takes the same port.
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await gcs.exit;
  });
  child.stdout.on('data', (text) => (gcs.log += text));
  return gcs;
}

const statusOf = (path: string) =>
  new Promise((resolve) =>
    get({ host: '127.0.0.1', port, path, ca: readFileSync(tls.ca), agent: false }, (response) =>
      resolve(response.resume().statusCode),
    ).on('error', resolve),
  );

it('waits for its servers, speaks TLS to all, logs JSON and stops in order', async () => {
  await Promise.all([postgres.stop(), nats.stop()]);
  const gcs = startGcs({ BERTH_TLS_CERT: tls.cert, BERTH_TLS_KEY: tls.key, BERTH_TLS_CA: tls.ca });
  await until(async () => (await statusOf('/healthz')) === 200);
  expect(await statusOf('/readyz')).toBe(503);
  await Promise.all([postgres.start(), nats.start()]);
  await until(async () => (await statusOf('/readyz')) === 200);
  gcs.child.kill('SIGTERM');
  expect(await gcs.exit).toEqual([0, null]);
  for (const line of gcs.log.trim().split('\n')) expect(JSON.parse(line)).toMatchObject({ service: 'gcs' });
  for (const secret of [nats.password, postgres.settings.password]) expect(gcs.log).not.toContain(secret);
});

it('trusts neither server without their authority', async () => {
  const gcs = startGcs({});
  await until(
    () => /self.signed.*waiting for NATS/.test(gcs.log) && /self.signed.*cannot lead/.test(gcs.log),
  );
  await until(() => isListening(port));
  expect((await fetch(`http://127.0.0.1:${port}/readyz`)).status).toBe(503);
});

it('exits on a bad setting, and names it', async () => {
  const gcs = startGcs({ BERTH_MEMORY_LADDER: '2Gi,1Gi' });
  expect(await gcs.exit).toEqual([2, null]);
  expect(gcs.log).toContain('BERTH_MEMORY_LADDER: must be sizes that rise');
});
