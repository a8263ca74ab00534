import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import { BerthError, LIMITS } from '#contracts';
import { loadManifests, withOrigins } from './load.js';
import { readObjects } from '#manifests';

const folder = mkdtempSync(join(tmpdir(), 'berth-manifests-'));
const file = join(folder, 'f.yaml');
afterAll(() => rmSync(folder, { recursive: true }));

function load(text) {
  writeFileSync(file, text);
  return loadManifests([file]);
}
const values = async (text) => (await load(text)).map(({ value }) => value);
const job = { kind: 'Job', command: ['sleep', '10'], cwd: process.cwd() };
const JOB = '{kind: Job, command: [sleep, 10]}';

describe('a file of two jobs', () => {
  it.each([
    ['documents', `---\n${JOB}\n---\n# nothing\n---\n${JOB}\n`],
    ['a list', `- ${JOB}\n- ${JOB}`],
    ['kind: List', `apiVersion: v1\nkind: List\nitems: [${JOB}, ${JOB}]`],
    ['JSON with tabs', JSON.stringify([job, job], undefined, '\t')],
    ['a BOM and CRLF', `\uFEFF- kind: job\r\n  env:\r\n  command: [sleep, 10]\r\n- ${JOB}\r\n`],
    ['CR', `- ${JOB}\r- ${JOB}`],
    ['anchors', `- &first ${JOB}\n- <<: *first`],
  ])('may be written with %s', async (_, text) => {
    expect(await values(text)).toEqual([job, job]);
  });
});

it('keeps arguments and variables as they were typed', async () => {
  const [{ command, env }] = await values('{kind: Job, command: [true, 007], env: {V: 1.10, N: 1e3}}');
  expect({ command, env }).toEqual({ command: ['true', '007'], env: { V: '1.10', N: '1e3' } });
});

it("finds a job's workdir from its file, and gives it no cwd", async () => {
  const [object] = await load('{kind: Job, shell: make, workdir: src}');
  expect(object).toMatchObject({ folder: join(folder, 'src'), value: { cwd: undefined } });
});

it.each([
  [
    `${JOB}\n---\n- ${JOB}\n- {kind: Job, shell: x, memroy: 1G}`,
    ':4 (document 2, item 2): unknown field "memroy"; did you mean "memory"?',
  ],
  ['kind: Jobs', ':1 (document 1): kind: "Jobs" is not known; did you mean "Job"?'],
  ['kind: Job\ncpu: 1\ncpu: 2', ':3: cpu: is given twice'],
  ['kind: Job\ncommand: [a', ':2: Flow sequence'],
  ['just words', ':1 (document 1): expected an object'],
  ['# nothing', ': holds no objects'],
  ['a: &loop [*loop]', ':1: *loop refers to no anchor'],
  [Buffer.from('\uFEFFkind: Job', 'utf16le'), ': is not UTF-8 text'],
])('names the place and the cause of a mistake in %j', async (text, message) => {
  await expect(load(text)).rejects.toThrow(file + message);
});

it("translates the cluster's complaint to a place in the file", async () => {
  const error = withOrigins(
    new BerthError('unknown-group', 'objects[1]: no group'),
    await load(`- ${JOB}\n- ${JOB}`),
  );
  expect(error.message).toBe(`${file}:2 (document 1, item 2): no group`);
});

describe('limits', () => {
  it('nesting', () => {
    const nested = (levels) => `${'{a: '.repeat(levels)}1${'}'.repeat(levels)}`;
    expect(readObjects('f', nested(LIMITS.nesting))).toHaveLength(1);
    for (const levels of [LIMITS.nesting + 1, 200_000])
      expect(() => readObjects('f', nested(levels))).toThrow('nests deeper');
  });

  it('aliases', () => {
    const aliased = (count) => `{a: &a 1, b: [${'*a, '.repeat(count)}]}`;
    expect(readObjects('f', aliased(LIMITS.yamlAliases))[0].value.b).toHaveLength(LIMITS.yamlAliases);
    expect(() => readObjects('f', aliased(LIMITS.yamlAliases + 1))).toThrow('more than 10000 aliases');
  });

  it('aliases that multiply', () => {
    const levels = Array.from(
      { length: 30 },
      (_, at) => `a${at + 1}: &a${at + 1} [*a${at}, *a${at}, *a${at}]`,
    );
    expect(() => readObjects('f', ['a0: &a0 x', ...levels].join('\n'))).toThrow('aliases expand');
  });

  it('file size', async () => {
    const sized = (bytes) => `${JOB}\n#`.padEnd(bytes, 'x');
    expect(await load(sized(LIMITS.manifestBytes))).toHaveLength(1);
    await expect(load(sized(LIMITS.manifestBytes + 1))).rejects.toThrow('over the limit of 2Mi');
  });

  it('objects', async () => {
    expect(await load(`- ${JOB}\n`.repeat(LIMITS.appliedObjects))).toHaveLength(LIMITS.appliedObjects);
    await expect(load(`- ${JOB}\n`.repeat(LIMITS.appliedObjects + 1))).rejects.toThrow(
      'at most 5000 objects',
    );
  });
});
