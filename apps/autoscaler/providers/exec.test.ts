import { mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, describe, expect, it } from 'vitest';
import { parse as parseYaml } from 'yaml';
import { manifestObject, parse } from '#contracts';
import { configureProviders } from './configure.js';

const EXAMPLE = fileURLToPath(new URL('../../../examples/providers/aws/', import.meta.url));
const { type } = parse(manifestObject, parseYaml(readFileSync(join(EXAMPLE, 'node-types.yaml'), 'utf8')));
const request = { instance: 'gpu-spot-1', type, token: 'secret' };
const signal = () => new AbortController().signal;
const folder = mkdtempSync(join(tmpdir(), 'berth-exec-'));
afterAll(() => rmSync(folder, { recursive: true }));

function configure(text, settings = { BERTH_JOIN_URL: 'ws://127.0.0.1:1' }) {
  writeFileSync(join(folder, 'providers.yaml'), text);
  const environment = { PATH: process.env.PATH, BERTH_SERVICE_TOKEN: 'hidden' };
  return configureProviders({ ...settings, BERTH_PROVIDERS: join(folder, 'providers.yaml') }, environment);
}

function running(script) {
  const command = ['sh', '-c', script];
  return configure(JSON.stringify({ p: { launch: command, terminate: command, list: command } })).get('p');
}

describe('the providers file', () => {
  const clean = 'p:\n  launch: a\n  terminate: b\n  list: [c, d]\n  timeout: 5s\n';

  it('reads the same with a BOM and CRLF', () => {
    expect(configure(`\uFEFF${clean.replaceAll('\n', '\r\n')}`)).toEqual(configure(clean));
  });

  it.each([
    [clean.replace('launch', 'lanch'), /p: unknown field "lanch"; did you mean "launch"/],
    [clean.replace('p:', 'local:'), /local: is the name of the built-in provider/],
    [clean.replace('5s', '0s'), /p.timeout: must be above zero/],
    [`${clean}  join: example.com\n`, /p.join: must be like wss:/],
    [`${clean}${clean}`, /providers.yaml: Map keys must be unique/],
  ])('names what is wrong: %#', (text, message) => {
    expect(() => configure(text)).toThrow(message);
  });

  it('needs an address to join', () => {
    expect(() => configure(clean, {})).toThrow('BERTH_JOIN_URL: is required for the provider p');
  });
});

describe('a program', () => {
  it("gets none of Berth's own secrets", async () => {
    const provider = running(`printf '{"providerId": "i%s"}' "$BERTH_SERVICE_TOKEN"`);
    expect(await provider.launch(request, signal())).toEqual({ providerId: 'i' });
  });

  it.each([
    ['echo no quota >&2; exit 7', 'sh exited with code 7: no quota'],
    ['echo ok', 'malformed JSON'],
    ['echo {}', 'providerId: is required'],
    ['yes', 'printed more than'],
  ])('fails the call with `%s`', async (script, message) => {
    await expect(running(script).launch(request, signal())).rejects.toThrow(message);
  });

  it.each([
    ['', 'gone'],
    ['deleted 1 machine', 'gone'],
    ['{"state": "ending"}', 'ending'],
    ['{"state": "not-found"}', 'not-found'],
  ])('that terminates and prints `%s` means %s', async (output, state) => {
    expect(await running(`echo '${output}'`).terminate(request, signal())).toBe(state);
  });

  it('fails the call when it does not exist', async () => {
    const provider = configure('p: { launch: ./absent, terminate: b, list: c }').get('p');
    await expect(provider.launch(request, signal())).rejects.toThrow('./absent ENOENT');
  });
});

it('keeps the contract in the EC2 example, with a stand-in as the only aws on PATH', async () => {
  const machine = {
    InstanceId: 'i-1',
    State: { Name: 'running' },
    Tags: [{ Key: 'berth-instance', Value: request.instance }],
  };
  const answer = {
    Instances: [machine],
    TerminatingInstances: [{ CurrentState: { Name: 'shutting-down' } }],
    Reservations: [{ Instances: [machine] }],
    SpotInstanceRequests: [{ InstanceId: 'i-1', Status: { UpdateTime: '2030-01-01T00:00:00+00:00' } }],
  };
  writeFileSync(join(folder, 'aws'), `#!/bin/sh\necho "$*" >> "$0.log"\necho '${JSON.stringify(answer)}'\n`, {
    mode: 0o755,
  });
  symlinkSync(process.execPath, join(folder, 'node'));
  const aws = configureProviders({ BERTH_PROVIDERS: join(EXAMPLE, 'providers.yaml') }, { PATH: folder }).get(
    'aws',
  );

  expect(await aws.launch(request, signal())).toEqual({ providerId: 'i-1' });
  const preemptAtMs = Date.parse('2030-01-01T00:02:00Z');
  expect(await aws.list(signal())).toEqual([
    { instance: request.instance, providerId: 'i-1', preemptAtMs, gone: false },
  ]);
  expect(await aws.terminate(request, signal())).toBe('ending');
  const calls = readFileSync(join(folder, 'aws.log'), 'utf8');
  expect(calls).toMatch(/"ClientToken":"gpu-spot-1"[^]*terminate-instances --instance-ids i-1/);
  expect(calls).not.toContain(request.token);
});
