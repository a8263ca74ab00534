import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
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

/** The recipe in docs/audit.md. */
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
