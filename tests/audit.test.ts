import { createHash } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import { afterAll, describe, expect, it } from 'vitest';
import { TestLedger } from '#domain/testing';
import { Sandbox } from '#testing';

const LEDGER = `${import.meta.dirname}/fixtures/ledger-v1.jsonl`;
const lines = readFileSync(LEDGER, 'utf8').trim().split('\n');
const events = lines.map((line) => JSON.parse(line));
const ledger = events.filter(({ store }) => !store);
const placed = ledger.find(({ type }) => type === 'attempt.placed');

const sandbox = new Sandbox();
afterAll(() => sandbox.close());

const audit = (...args) => sandbox.json('audit', ...args, '--file', LEDGER);
const verify = (input, ...args) => sandbox.spawn(['audit', 'verify', '--file', '-', ...args], { input }).done;

/** The recipe in docs/ledger.md. */
function rechain(changed) {
  let previous = '0'.repeat(64);
  return changed
    .map(({ hash, ...event }) => {
      previous = createHash('sha256')
        .update(previous + JSON.stringify(event))
        .digest('hex');
      return JSON.stringify({ ...event, hash: previous });
    })
    .join('\n');
}
const overCommitted = ledger.map((event) =>
  event === placed
    ? { ...event, data: { ...event.data, resources: { cpuMillis: 64_000, memoryBytes: 2 ** 30 } } }
    : event,
);

describe('audit verify', () => {
  it('passes an export, also one that was saved with a byte-order mark, CRLF and blank lines', async () => {
    const { code, stdout } = await verify(`\ufeff${lines.join('\r\n\r\n')}`, '--head', ledger[9].hash);
    expect([code, stdout]).toEqual([
      0,
      expect.stringContaining(`ok: ${ledger.length} events, head ${ledger.at(-1).hash}`),
    ]);
    expect(stdout).toContain('restored from a backup');
  });

  it.each([
    ['edited', 'the hash does not match', overCommitted.map((event) => JSON.stringify(event)).join('\n')],
    ['removed', 'the event is missing', lines.toSpliced(placed.position - 1, 1).join('\n')],
    ['over-committing', 'node gpu-1 is given 64 cores of 4', rechain(overCommitted)],
  ])('fails on an event that is %s, naming its position', async (_, cause, input) => {
    expect(await verify(input)).toMatchObject({
      code: 1,
      stdout: expect.stringContaining(`position ${placed.position}: ${cause}`),
    });
  });

  it.each([
    ['truncated', lines.slice(0, 10).join('\n')],
    ['recomputed', rechain(ledger.map((event) => ({ ...event, actor: 'someone-else' })))],
  ])('catches a %s chain by a hash that was kept elsewhere', async (_, input) => {
    expect(await verify(input, '--head', ledger.at(-1).hash)).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('cut short or rewritten'),
    });
  });

  it('refuses a file without events', async () => {
    expect(await verify('\n')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('no ledger events'),
    });
  });
});

describe('audit verify --checkpoint', () => {
  const upTo = (input, position) => input.split('\n').slice(0, position).join('\n');
  /** A checkpoint of the first events, and a run that goes on from it. */
  async function resumable(name, input, position) {
    const file = sandbox.at(name);
    await verify(upTo(input, position), '--checkpoint', file);
    return { file, resume: (next, ...args) => verify(next, '--checkpoint', file, ...args) };
  }

  it.concurrent.each([
    ['over-committed after the cut', rechain(overCommitted), placed.position - 1],
    ['over-committed before the cut', rechain(overCommitted), placed.position],
  ])('reports what a whole run does of a ledger that is %s', async (name, input, position) => {
    const { resume } = await resumable(name, input, position);
    const [whole, resumed] = await Promise.all([verify(input, '--json'), resume(input, '--json')]);
    const { resumedFrom, ...report } = JSON.parse(resumed.stdout);
    expect([resumed.code, report, resumedFrom.position]).toEqual([
      whole.code,
      JSON.parse(whole.stdout),
      position,
    ]);
  });

  it.concurrent('notices a ledger that was cut short or replaced, and keeps the checkpoint', async () => {
    const { file, resume } = await resumable('replaced', lines.join('\n'), 20);
    const saved = readFileSync(file);
    const replaced = rechain(ledger.map((event) => ({ ...event, actor: 'someone-else' })));
    for (const outcome of await Promise.all([upTo(lines.join('\n'), 19), replaced].map((it) => resume(it))))
      expect(outcome).toMatchObject({
        code: 1,
        stdout: expect.stringContaining("position 20: the checkpoint's event"),
      });
    expect(readFileSync(file)).toEqual(saved);

    const heads = [9, 19, 25].flatMap((index) => ['--head', ledger[index].hash]);
    expect(JSON.parse((await resume(lines.join('\n'), ...heads, '--json')).stdout).violations).toMatchObject([
      { message: expect.stringContaining(`${ledger[9].hash} is unknown to the checkpoint`) },
    ]);
  });

  it.concurrent('refuses a file that is damaged, or of another release', async () => {
    const { file, resume } = await resumable('damaged', lines.join('\n'), 20);
    const saved = readFileSync(file);
    const older = gzipSync(JSON.stringify({ ...JSON.parse(gunzipSync(saved)), release: '0.0.1' }));
    for (const [bytes, cause] of [
      [saved.subarray(0, -10), 'is damaged'],
      [older, 'was written by another build of Berth (0.0.1)'],
    ]) {
      writeFileSync(file, bytes);
      expect(await resume(lines.join('\n'))).toMatchObject({
        code: 2,
        stderr: expect.stringContaining(cause),
      });
    }
  });
});

it('rebuilds the state at a position, or at a time in any zone', async () => {
  expect((await audit('state', '--at', String(placed.position))).attempts).toMatchObject([
    { attempt: placed.data.attempt },
  ]);
  expect((await audit('state', '--at', '2026-03-01T15:00+02:00')).jobs).toMatchObject([{ name: 'quarter' }]);
});

it('lists every holder of a GPU', async () => {
  const holders = await audit('who', '--node', 'gpu-1', '--gpu', '1', '--at', '2026-03-01 11:00');
  expect(holders.map(({ owner, devices }) => [owner, devices[0].shareMillis])).toEqual([
    ['vision-ci', 500],
    ['speech-ci', 250],
  ]);
});

it('shows the projects, a victim and the room that is kept, while a preemption is under way', async () => {
  const made = new TestLedger();
  made.join('a');
  made.apply({ kind: 'Project', name: 'owed', guarantee: { cpu: 4 }, limit: { gpuModels: { H100: 1 } } });
  const [attempt] = made.start(made.submit(), 'a');
  made.wait(60_000);
  const job = made.submit({ project: 'owed', cpu: 4 });
  const work = { kind: 'tasks', job, task: 0, placements: [{ node: 'a' }] };
  made.propose({ kind: 'preempt', work, victims: [{ attempt }] });
  const ask = (...args) =>
    sandbox.spawn(['audit', ...args, '--file', '-'], { input: rechain(made.events) }).output();

  const [state, who] = await Promise.all([ask('state'), ask('who', '--node', 'a')]);

  expect(state).toMatch(/^owed .* 4 cores +1 H100 GPU/m);
  expect(state).toMatch(new RegExp(`^ROOM KEPT FOR .*\\n${job} +0 .* a `, 'm'));
  expect(who).toContain('(preempted)');
});

it("tells a group's history, with actors and causes", async () => {
  const story = (await audit('history', 'younger')).map(
    ({ type, actor, cause }) => `${type} ${actor} ${cause.command}`,
  );
  expect(story.slice(-3)).toEqual([
    'group.rescheduling worker-gateway node.lose',
    'group.yielded scheduler placement.propose',
    'group.removed vision-ci group.remove',
  ]);
});

it('totals only the part of each attempt that lies in the period', async () => {
  const csv = await sandbox.output(
    'audit',
    'usage',
    '--from',
    '2026-03-01T11:00Z',
    '--to',
    '2026-03-01T13:00Z',
    '--csv',
    '--file',
    LEDGER,
  );
  expect(csv.split('\n').map((row) => row.split(',').slice(0, 5).join())).toEqual([
    'project,attempts,cpuHours,memoryGibHours,gpuHours',
    'speech,1,4.000000,0.000000,0.500000',
    'vision,1,1.000000,1.000000,0.500000',
  ]);
});

it('writes a name that looks like a formula as text', async () => {
  const input = lines.join('\n').replaceAll('"speech"', '"=1+1"');
  expect(await sandbox.spawn(['audit', 'usage', '--csv', '--file', '-'], { input }).output()).toContain(
    "\n'=1+1,",
  );
});
