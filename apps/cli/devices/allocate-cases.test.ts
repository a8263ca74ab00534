import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { afterEach, expect, it, vi } from 'vitest';
import { allocateCases } from './allocate-cases.js';

const [fits, short] = readFileSync(
  new URL('../../../examples/devices/cases.jsonl', import.meta.url),
  'utf8',
).split('\n');

afterEach(() => {
  vi.restoreAllMocks();
  process.exitCode = undefined;
});

async function run(text, timeoutMs = 0) {
  const folder = mkdtempSync(`${tmpdir()}/berth-cases-`);
  const [out, err] = [process.stdout, process.stderr].map((stream) =>
    vi.spyOn(stream, 'write').mockReturnValue(true),
  );
  writeFileSync(`${folder}/cases.jsonl`, text);
  await allocateCases(`${folder}/cases.jsonl`, timeoutMs).finally(() => rmSync(folder, { recursive: true }));
  return { answers: out.mock.calls.map(([line]) => JSON.parse(line)), errors: err.mock.calls.join() };
}

it('answers each case of a file saved on Windows', async () => {
  const { answers } = await run(
    `\uFEFF${fits}\r\n\r\n${short}\r\n${fits.replace('"count":2', '"count":-2')}`,
  );
  expect(answers).toMatchObject([
    { name: 'two-on-one-island', verdict: 'allocated', results: [{ device: 'gpu-2' }, { device: 'gpu-3' }] },
    { verdict: 'unschedulable', results: [] },
    {
      verdict: 'invalid',
      reason: expect.stringContaining('claims[0].spec.devices.requests[0].exactly.count'),
    },
  ]);
});

it('keeps every digit of a 64-bit attribute', async () => {
  const { answers } = await run(
    fits.replace('"int":1', '"int":9007199254740993').replace('"int":1', '"int":9007199254740992'),
  );
  expect(answers).toMatchObject([{ verdict: 'unschedulable' }]);
});

it('says so when a case timed out', async () => {
  expect((await run(fits, 1e-6)).answers).toMatchObject([{ verdict: 'unschedulable', timedOut: true }]);
});

it('names a line that is no case, and answers the rest', async () => {
  const { answers, errors } = await run(`{"name":\n${fits.replace('"allocated"', '"Allocated"')}\n${short}`);
  expect(errors).toMatch(/line 1: expected one JSON object.*line 2: Allocated: unknown field/s);
  expect([answers.length, process.exitCode]).toEqual([1, 2]);
  await expect(run('\n')).rejects.toThrow('is empty');
});
