import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, it } from 'vitest';
import { Spool, spooledAttempts } from './spool.js';

let dir: string;
beforeEach(() => {
  dir = fs.mkdtempSync(join(tmpdir(), 'berth-spool-'));
});
afterEach(() => fs.rmSync(dir, { recursive: true }));

const files = () => fs.readdirSync(dir).sort();
const append = (name: string, ...records: Buffer[]) =>
  fs.appendFileSync(join(dir, name), Buffer.concat(records));

/** Each holds its own index, and starts at ten times that. */
function record(index: number): Buffer {
  const header = Buffer.alloc(25, 1);
  header.writeUInt32BE(String(index).length, 1);
  header.writeUInt32BE(index, 5);
  header.writeDoubleBE(index * 10, 9);
  header.writeDoubleBE(1_700_000_000_000, 17);
  return Buffer.concat([header, Buffer.from(String(index))]);
}

const segment = (first: number, count: number) =>
  append(`a.${first}.segment`, ...Array.from({ length: count }, (_, each) => record(first + each)));

function readAll(spool: Spool) {
  const chunks = [];
  for (let chunk = spool.read('a'); chunk; chunk = spool.read('a')) chunks.push(chunk);
  return chunks.map((chunk) => ({ ...chunk, data: Buffer.from(chunk.data).toString() }));
}

const indexes = (spool: Spool) => readAll(spool).map(({ index }) => index);

function fresh(): Spool {
  const spool = new Spool(dir, []);
  spool.expect('a');
  return spool;
}

describe('a spool', () => {
  it('gives a record once it is whole', () => {
    const spool = fresh();
    append('a.0.segment', record(0), record(1).subarray(0, 25));
    expect(indexes(spool)).toEqual([0]);
    append('a.0.segment', record(1).subarray(25));
    expect(readAll(spool)).toEqual([
      { index: 1, stream: 'stdout', offset: 10, atMs: 1_700_000_000_000, data: '1' },
    ]);
  });

  it('deletes a segment once it is complete and released, in either order', () => {
    const spool = fresh();
    segment(0, 2);
    segment(2, 2);
    expect(indexes(spool)).toEqual([0, 1, 2, 3]);
    spool.release('a', 0);
    expect(files()).toEqual(['a.0.segment', 'a.2.segment']);
    spool.release('a', 3);
    expect(files()).toEqual(['a.2.segment']);
    segment(4, 0);
    expect([indexes(spool), files()]).toEqual([[], ['a.4.segment']]);
  });

  it('goes on where an earlier worker was, past what a crash has emptied or torn', () => {
    segment(7, 0);
    append('a.9.segment', record(9), record(10).subarray(0, 20));
    segment(12, 1);
    append('forgotten.0.segment', record(0));
    const spool = new Spool(dir, ['a']);
    expect(spooledAttempts(dir)).toMatchObject([{ attempt: 'a', hasResult: false }]);
    expect(indexes(spool)).toEqual([9, 12]);
    spool.release('a', 12);
    expect(files()).toEqual(['a.12.segment']);
  });

  it('finds the segments that a keeper writes again after the worker has started', () => {
    const spool = new Spool(dir, ['a']);
    expect(indexes(spool)).toEqual([]);
    segment(5, 1);
    expect(indexes(spool)).toEqual([5]);
  });

  it('reads the file of release 0.1.0 while it grows, and counts its offsets', () => {
    const old = (stream: number, text: string) =>
      Buffer.from([stream, 0, 0, 0, text.length, ...Buffer.from(text)]);
    const spool = new Spool(dir, ['a']);
    expect(readAll(spool)).toEqual([]);
    append('a.out', old(1, 'one'), old(2, 'two'));
    expect(indexes(spool)).toEqual([0, 1]);
    append('a.out', old(1, 'three'));
    expect(readAll(spool)).toEqual([{ index: 2, stream: 'stdout', offset: 3, data: 'three' }]);
    spool.discard('a');
    expect(files()).toEqual([]);
  });

  it.each([0, 1, 3])('discards every file after %i reads', (reads) => {
    const spool = fresh();
    for (const first of [0, 1, 2]) segment(first, 1);
    append('a.end');
    for (let count = 0; count < reads; count++) spool.read('a');
    spool.discard('a');
    expect(files()).toEqual([]);
  });
});
