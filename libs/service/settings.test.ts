import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import { tlsOf } from './exposure.js';
import { serviceSettings } from './service-settings.js';
import { readSettings } from './settings.js';

const folder = mkdtempSync(join(tmpdir(), 'berth-settings-'));
afterAll(() => rmSync(folder, { recursive: true }));

function fileOf(name: string, text: string) {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

const least = { BERTH_NATS_URL: 'nats://a:4222, tls://b', BERTH_SERVICE_TOKEN: '0123456789abcdef' };
const read = (environment: object) => readSettings(serviceSettings, { ...least, ...environment });

describe('settings', () => {
  it('have safe defaults, and an empty variable counts as unset', () => {
    expect(read({ BERTH_HOST: '' })).toMatchObject({
      BERTH_NATS_URL: ['nats://a:4222', 'tls://b'],
      BERTH_HOST: '127.0.0.1',
      BERTH_BEHIND_PROXY: false,
    });
  });

  it('each have a description', () => {
    expect(Object.entries(serviceSettings.shape).filter(([, field]) => !field.description)).toEqual([]);
  });

  it('take a secret from a file, however it was saved', () => {
    const BERTH_NATS_PASSWORD_FILE = fileOf('password', '\uFEFFhunter2\r\n');
    expect(read({ BERTH_NATS_PASSWORD_FILE }).BERTH_NATS_PASSWORD).toBe('hunter2');
  });

  it.each([
    [{ BERTH_SERVICE_TOKEN: undefined }, 'BERTH_SERVICE_TOKEN: is required'],
    [{ BERTH_SERVICE_TOKEN: 'short' }, 'BERTH_SERVICE_TOKEN: must be at least 16'],
    [{ BERTH_SERVICE_TOKEN_FILE: '/x' }, 'not both'],
    [{ BERTH_NATS_PASSWORD_FILE: join(folder, 'missing') }, 'BERTH_NATS_PASSWORD_FILE: ENOENT'],
    [{ BERTH_NATS_PASSWORD_FILE: fileOf('empty', '\n') }, 'BERTH_NATS_PASSWORD_FILE: the file is empty'],
    [{ BERTH_NATS_URL: 'http://a' }, 'BERTH_NATS_URL: must be nats://'],
    [{ BERTH_PORT: '70000' }, 'BERTH_PORT: must be a whole number from 0 to 65535'],
    [{ BERTH_BEHIND_PROXY: 'maybe' }, 'BERTH_BEHIND_PROXY: must be true or false'],
  ])('refuse %o', (environment, message) => {
    expect(() => read(environment)).toThrow(message);
  });
});

describe('listening in the clear', () => {
  it.each(['127.0.0.1', '127.8.9.1', '::1', 'localhost'])('is allowed on %s', (BERTH_HOST) => {
    expect(tlsOf(read({ BERTH_HOST }))).toBeUndefined();
  });

  it.each(['0.0.0.0', '::', '192.0.2.1', '127.example.test'])('needs a proxy on %s', (BERTH_HOST) => {
    expect(() => tlsOf(read({ BERTH_HOST }))).toThrow('without TLS');
    expect(tlsOf(read({ BERTH_HOST, BERTH_BEHIND_PROXY: 'true' }))).toBeUndefined();
  });

  it('is never the outcome of a broken TLS setting', () => {
    const junk = fileOf('junk.pem', 'junk');
    expect(() => tlsOf(read({ BERTH_TLS_CERT: junk }))).toThrow('BERTH_TLS_KEY');
    expect(() => tlsOf(read({ BERTH_TLS_CERT: junk, BERTH_TLS_KEY: junk }))).toThrow('BERTH_TLS_CERT and');
  });
});
