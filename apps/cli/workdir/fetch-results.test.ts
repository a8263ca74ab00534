import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { writeArchive } from '#client/node';
import { Destination } from './destination.js';
import { fetchResults } from './fetch-results.js';
import { reportResults } from './report-results.js';

let into, said;
const archives = new Map<string, Buffer>();

beforeEach(() => {
  into = mkdtempSync(`${tmpdir()}/berth-fetch-`);
  said = '';
  for (const stream of [process.stdout, process.stderr])
    vi.spyOn(stream, 'write').mockImplementation((text) => Boolean((said += text)));
});
afterEach(() => {
  vi.restoreAllMocks();
  rmSync(into, { recursive: true });
});

const sh = (script) => execFileSync('sh', ['-ec', script], { cwd: into, encoding: 'utf8' });
/** Every name, and what each file holds. */
const snapshot = () => sh("{ find . -mindepth 1 -printf '%P %y %l\\n'; grep -r ''  . || true; } | sort");

/** A file's content, or `-> target`, or `/` for a folder, or `-` for a deletion. */
function entryOf([path, value]) {
  const attributes = { path, mode: 0o644, mtimeMs: 1_700_000_000_000 };
  if (value === '-') return { kind: 'deleted', path };
  if (value === '/') return { kind: 'folder', ...attributes };
  if (value.startsWith('-> ')) return { kind: 'link', ...attributes, target: value.slice(3) };
  return {
    kind: 'file',
    ...attributes,
    sizeBytes: value.length,
    content: Readable.from([Buffer.from(value)]),
  };
}

async function stored(files) {
  const archive = await buffer(writeArchive(Object.entries(files).map(entryOf)));
  const digest = createHash('sha256').update(archive).digest('hex');
  archives.set(digest, archive);
  return { results: { stored: { digest, files: Object.keys(files).length, bytes: 0 } } };
}

const KEPT = { results: { kept: { path: '/work/attempt-1', forMs: 86_400_000, cause: 'they are 5Gi' } } };
const jobOf = (more) => ({
  id: 'j',
  state: 'SUCCEEDED',
  tasks: { total: 1 },
  spec: { workdir: 'w', tasks: more?.tasks?.total ?? 1 },
  ...more,
});

function clientOf(attempts, job = {}) {
  const usual = { task: 0, node: 'n1', reason: 'EXITED', startedAtMs: 1, recordedAtMs: Date.now() };
  return {
    query: async () => jobOf(job),
    endedAttempts: () => attempts.map((attempt, index) => ({ ...usual, number: index + 1, ...attempt })),
    bytes: async (_, { digest }) => ({ result: { totalBytes: 1 }, body: archives.get(digest) }),
  };
}

const fetch = (attempts, flags = {}, job = {}) =>
  fetchResults(clientOf(attempts, job), 'j', { into, ...flags });

it('puts files in place with their times, passes over equal ones, and deletes nothing', async () => {
  sh('printf same > same; echo mine > gone');
  expect(
    await fetch([await stored({ gone: '-', empty: '/', 'o/m': 'model', l: '-> o/m', same: 'same' })]),
  ).toBe(0);
  expect(sh('ls -A; cat l gone; stat -c %Y o/m')).toBe('empty\ngone\nl\no\nsame\nmodelmine\n1700000000\n');
  expect(said).toContain(`fetched 3 files (9B) into ${into}, 1 of them already there`);
});

it('refuses the whole fetch with the names that differ, and replaces them on request', async () => {
  sh('printf old > a; printf new > b; chmod +x b');
  const [attempts, before] = [[await stored({ a: 'new', b: 'new', c: 'new' })], snapshot()];
  await expect(fetch(attempts)).rejects.toThrow(`:\n  ${into}/a\n  ${into}/b\nReplace them with --force`);
  expect(snapshot()).toBe(before);
  expect(await fetch(attempts, { force: true })).toBe(0);
  expect(sh('cat a b c; test ! -x b')).toBe('newnewnew');
});

it('replaces a link, and never what it points to', async () => {
  sh(
    'mkdir elsewhere here; printf mine > elsewhere/x; ln -s ../elsewhere here/o; ln -s ../elsewhere/x here/f',
  );
  const attempts = [await stored({ f: 'new', 'o/x': 'new' })];
  await expect(fetch(attempts, { into: `${into}/here` })).rejects.toThrow('here/o (a link here)');
  await fetch(attempts, { into: `${into}/here`, force: true });
  expect(sh('cat elsewhere/x here/f here/o/x')).toBe('minenewnew');
});

it.each([
  ['a folder', { d: 'file' }, 'd is a folder here'],
  ['a repository', { '.git/hooks/pre-commit': 'x' }, 'belongs to a git repository'],
  ['a path that climbs out', { '../x': 'x' }, 'lies outside'],
  ['a file behind its own link', { l: '-> d', 'l/x': 'x' }, 'damaged at l'],
])('leaves %s alone, even with --force', async (_, files, cause) => {
  sh('mkdir -p d .git/hooks; echo > d/mine');
  const before = snapshot();
  await expect(fetch([await stored({ a: 'x', ...files })], { force: true })).rejects.toThrow(cause);
  expect(snapshot()).toBe(before);
});

it('writes nothing if the last archive does not match its digest', async () => {
  const [good, bad] = [await stored({ a: 'good' }), await stored({ a: 'to be swapped' })];
  archives.set(bad.results.stored.digest, archives.get(good.results.stored.digest));
  await expect(
    fetch([good, { ...bad, task: 1 }], { into: `${into}/new/deep` }, { tasks: { total: 2 } }),
  ).rejects.toThrow('does not match its digest');
  expect(snapshot()).toBe('');
});

it('takes back what it has put in place when a later step fails', async () => {
  sh('printf old > a');
  const destination = new Destination(into);
  for (const file of Object.entries({ a: 'new', 'd/b': 'new', z: 'new' }))
    await destination.add(entryOf(file), '');
  sh('printf late > z');
  expect(() => destination.apply()).toThrow('z appeared during the fetch');
  destination.close();
  expect(sh('ls -A; cat a z')).toBe('a\nz\noldlate');
});

it('puts several tasks under their indexes, and one that is asked for at the top', async () => {
  const attempts = [{ ...(await stored({ x: 'two' })), task: 2 }, await stored({ x: 'zero' })];
  const job = { tasks: { total: 3 } };
  await fetch(attempts, { list: true }, job);
  expect([said, snapshot()]).toEqual(['      4B  0/x\n      3B  2/x\n', '']);
  await fetch(attempts, {}, job);
  await fetch(attempts, { task: 2 }, job);
  expect(sh('ls; cat 0/x 2/x x')).toBe('0\n2\nx\nzerotwotwo');
});

it.each([
  ['never started', async () => ({ reason: 'DECLINED', startedAtMs: undefined }), 0, true, 'fetched 1 file'],
  ['deleted them', () => stored({}), 0, false, 'fetched 0 files'],
  ['was lost', async () => ({ reason: 'NODE_LOST' }), 1, true, 'attempt 2 on n1 did not deliver'],
  ['kept its folder', async () => KEPT, 1, true, '(they are 5Gi), and stay on n1 in /work/attempt-1 until'],
])("knows an earlier attempt's results when the next %s", async (_, next, code, fetched, text) => {
  expect(await fetch([await stored({ checkpoint: '1' }), await next()])).toBe(code);
  expect(existsSync(`${into}/checkpoint`)).toBe(fetched);
  expect(said).toContain(text);
});

it('fetches what a running job has so far, and fails unless the task asked for is over', async () => {
  const job = { state: 'RUNNING', tasks: { total: 2 } };
  const attempts = [{ ...(await stored({ x: '1' })), verdict: { outcome: 'SUCCEEDED' } }];
  expect(await fetch(attempts, {}, job)).toBe(1);
  expect([sh('cat 0/x'), said]).toEqual(['1', expect.stringContaining('j has not ended')]);
  expect(await fetch(attempts, { task: 0 }, job)).toBe(0);
});

it.each([
  [{}, [], true, /^$/],
  [
    { delivery: { resultFiles: 3, resultBytes: 12 << 20 } },
    [],
    true,
    /^berth: 3 files \(12Mi\) to bring back: berth fetch j\n$/,
  ],
  [{ spec: { collect: ['*.pt'] } }, [], true, /no new or changed file matched --collect \*\.pt/],
  [{ delivery: { keptTasks: 1 } }, [KEPT], true, /stay on n1 in \/work\/attempt-1/],
  [{ delivery: { lostResultTasks: 1 } }, [{ results: { lost: 'no disk' } }], false, /are lost: no disk/],
])('reports the results of %j', async (job, attempts, whole, text) => {
  expect(await reportResults(clientOf(attempts), jobOf(job))).toBe(whole);
  expect(said).toMatch(text);
});
