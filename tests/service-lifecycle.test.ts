import { createServer, type AddressInfo } from 'node:net';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { mainOf } from '#local-cluster';
import { freePort } from '#servers';
import { RunningCommand, until } from '#testing';
import { scratchFolder } from './stand-alone.js';

const folder = scratchFolder();

/** Nothing listens where it looks for NATS and Postgres. */
async function start(name: string, settings: Record<string, string> = {}) {
  const env = {
    BERTH_PORT: '0',
    BERTH_NATS_URL: `nats://127.0.0.1:${await freePort()}`,
    BERTH_DATABASE_URL: `postgres://berth@127.0.0.1:${await freePort()}/berth`,
    BERTH_SERVICE_TOKEN: 's'.repeat(20),
    BERTH_ADMIN_TOKEN: 'a'.repeat(20),
    ...settings,
  };
  const service = new RunningCommand([process.execPath, mainOf(name)], { env });
  onTestFinished(() => void service.child.kill('SIGKILL'));
  return service;
}

const linesOf = (log: string) =>
  log
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));

describe.each(['gcs', 'scheduler', 'worker-gateway', 'autoscaler'])('%s', (name) => {
  it('is alive but not ready without NATS, and stops on a signal', async () => {
    const service = await start(name);
    const { url } = await until(() => linesOf(service.stdout).find(({ msg }) => msg === 'listening'));

    expect((await fetch(`${url}/healthz`)).status).toBe(200);
    expect(await (await fetch(`${url}/readyz`)).json()).toMatchObject({
      error: { code: 'unavailable', message: 'waiting for NATS' },
    });
    expect(await (await fetch(`${url}/metrics`)).text()).toContain('berth_nats_connected 0');
    service.child.kill('SIGTERM');
    expect((await service.done).code).toBe(0);
  });

  it('exits when its port is taken', async () => {
    const occupant = createServer();
    await new Promise<void>((resolve) => occupant.listen(0, '127.0.0.1', resolve));
    onTestFinished(() => void occupant.close());
    const service = await start(name, { BERTH_PORT: String((occupant.address() as AddressInfo).port) });

    const { code, stdout } = await service.done;

    expect(code).toBe(1);
    expect(linesOf(stdout).at(-1)).toMatchObject({ level: 'fatal', err: { code: 'EADDRINUSE' } });
  });
});

it('logs once, and exits with 2, when a provider refuses a setting', async () => {
  const service = await start('autoscaler', { BERTH_PROVIDERS: join(folder, 'missing.yaml') });

  const { code, stdout } = await service.done;

  expect(code).toBe(2);
  expect(linesOf(stdout)).toMatchObject([
    { level: 'fatal', msg: expect.stringMatching(/^BERTH_PROVIDERS: .*ENOENT/) },
  ]);
});
