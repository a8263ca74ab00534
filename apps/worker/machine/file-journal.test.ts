import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, it } from 'vitest';
import { randomId, systemClock } from '#runtime';
import { FileJournal } from './file-journal.js';

const quiet = () => undefined;
const host = { clock: systemClock, randomId, log: { info: quiet, warn: quiet, error: quiet } };
const entry = (attempt: string) => ({ attempt, memoryBytes: 0, graceMs: 0, startedAtMs: 1 });

let dir: string;
let path: string;
beforeEach(() => {
  dir = fs.mkdtempSync(join(tmpdir(), 'berth-journal-'));
  path = join(dir, 'journal.jsonl');
});
afterEach(() => fs.rmSync(dir, { recursive: true }));

function open(lock = 'own', uptimeMs = 0) {
  const startCount = join(dir, 'starts');
  const folder = { journal: path, startCount, lock, wasUsed: fs.existsSync(startCount) };
  return new FileJournal(host, folder, () => uptimeMs);
}

/** As a killed worker leaves it. */
function written() {
  const journal = open();
  for (const attempt of ['a', 'b', 'c']) journal.put(entry(attempt));
  journal.remove('a');
  journal.put({ ...entry('b'), ended: { kind: 'ended', attempt: 'b', reason: 'EXITED' } });
  journal.put(entry('d'));
  return fs.readFileSync(path, 'utf8');
}

describe('a journal', () => {
  it('that is whole stays so, however often it is opened', () => {
    written();
    for (const attempt of ['e', 'f', 'g']) {
      const journal = open();
      expect([journal.incomplete, journal.fromAnotherBoot]).toEqual([false, false]);
      journal.put(entry(attempt));
    }
    expect(open().entries()).toHaveLength(6);
  });

  it.each<[string, (text: string) => string]>([
    ['is empty', () => ''],
    ['lacks its last line', (text) => text.replace(/.*\n$/, '')],
    ['is cut within a line', (text) => text.slice(0, -5)],
    ['lacks its header', (text) => text.replace(/.*\n/, '')],
    ['holds garbage', (text) => `${text}\0\0garbage\n`],
    [
      'holds JSON of other shapes',
      (text) => `{"header":7}\n${text}{"put":null}\n{"put":{}}\n[]\n{"note":1}\n`,
    ],
  ])('that %s is incomplete, until it is marked complete', (_, damage) => {
    fs.writeFileSync(path, damage(written()));
    expect(open()).toMatchObject({ incomplete: true, fromAnotherBoot: false });
    const journal = open();
    expect(journal.incomplete).toBe(true);
    journal.markComplete();
    expect(open().incomplete).toBe(false);
  });

  it('that is deleted is incomplete, and its generations rise with the uptime alone', () => {
    const before = open('own', 1000).nextGeneration();
    fs.rmSync(path);
    const journal = open('own', 1200);
    expect(journal.incomplete).toBe(true);
    expect([journal.nextGeneration(), journal.nextGeneration()]).toEqual([before + 200, before + 201]);
  });

  it('whose lock outlasts a reboot has generations above those of the earlier boot', () => {
    const before = open('own', 1e9).nextGeneration();
    fs.writeFileSync(path, fs.readFileSync(path, 'utf8').replace(/"boot":"[^"]+"/g, '"boot":"earlier"'));
    expect(open('own', 5).nextGeneration()).toBeGreaterThan(before);
    expect(open('own', 6).nextGeneration()).toBeGreaterThan(before);
  });

  it('that was copied keeps only its results', () => {
    written();
    expect(open('copy').entries()).toMatchObject([{ attempt: 'b' }]);
  });

  it('of release 0.1.0 opens whole', () => {
    const fixture = '../../../tests/fixtures/0.1.0/folder/workers/local-1/state/journal.jsonl';
    const text = fs.readFileSync(join(import.meta.dirname, fixture), 'utf8');
    fs.writeFileSync(path, text.replace(/,"boot":"[^"]+"\}\}\n/g, '}}\n'));
    const journal = open();
    expect([journal.incomplete, journal.entries().length]).toEqual([false, 4]);
    expect(journal.noteOf('a177-gjnshk')).toMatchObject({ stopping: 'STOPPED', keeper: { pid: 13370 } });
  });
});
