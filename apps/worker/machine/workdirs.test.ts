import { createHash } from 'node:crypto';
import { mkdirSync, mkdtempSync, readdirSync, readlinkSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { Header, type HeaderData } from 'tar';
import { afterAll, describe, expect, it, vi } from 'vitest';
import { LIMITS } from '#contracts';
import { Workdirs } from './workdirs.js';

const dir = mkdtempSync(join(tmpdir(), 'berth-workdirs-'));
const [archives, work, outside] = ['archives', 'work', 'outside'].map((name) => join(dir, name)) as [
  string,
  string,
  string,
];
for (const path of [archives, work, outside]) mkdirSync(path);
const log = { info: vi.fn(), warn: vi.fn(), error: vi.fn() };
const workdirs = new Workdirs({ archives, work }, log, []);
afterAll(() => rmSync(dir, { recursive: true }));

let attempts = 0;
function unpackBytes(data: Buffer) {
  const digest = createHash('sha256').update(data).digest('hex');
  workdirs.write(digest, { offset: 0, data, last: true });
  return workdirs.unpack(digest, `a${++attempts}`);
}

function archive(...entries: HeaderData[]) {
  const blocks = entries.map((entry) => {
    const block = Buffer.alloc(512);
    new Header({ type: 'File', size: 0, mode: 0o644, mtime: new Date(0), ...entry }).encode(block);
    return block;
  });
  return gzipSync(Buffer.concat([...blocks, Buffer.alloc(1024)]));
}
const unpack = (...entries: HeaderData[]) => unpackBytes(archive(...entries));

describe('unpacking a workdir', () => {
  it('keeps links and the right to execute, and drops set-user-id', async () => {
    const path = await unpack(
      { path: 'bin/tool', mode: 0o4755 },
      { path: 'sub/near', type: 'SymbolicLink', linkpath: '../bin/tool' },
      { path: 'python', type: 'SymbolicLink', linkpath: '/usr/bin/python3' },
    );
    expect(statSync(join(path, 'sub/near')).mode & 0o7100).toBe(0o100);
    expect(readlinkSync(join(path, 'python'))).toBe('/usr/bin/python3');
  });

  it('takes an empty folder', async () => {
    expect(readdirSync(await unpack({ path: './', type: 'Directory', mode: 0o755 }))).toEqual([]);
  });

  it.each<[string, HeaderData[]]>([
    ['a path that climbs out', [{ path: '../../outside/x' }]],
    ['an absolute path', [{ path: join(outside, 'x') }]],
    ['a file behind a link', [{ path: 'l', type: 'SymbolicLink', linkpath: outside }, { path: 'l/x' }]],
    [
      'a link behind a link',
      [outside, 'x'].map((linkpath, depth) => ({
        path: depth ? 'l/x' : 'l',
        type: 'SymbolicLink',
        linkpath,
      })),
    ],
    ['a hard link to a file outside', [{ path: 'l', type: 'Link', linkpath: '../../archives/x' }]],
    ['a pipe', [{ path: 'p', type: 'FIFO' }]],
    ['more than the limit', [{ path: 'big', size: LIMITS.workdirUnpackedBytes + 1 }]],
    ['a file that is cut short', [{ path: 'cut', size: 100_000 }]],
  ])('refuses %s', async (_, entries) => {
    await expect(unpack(...entries)).rejects.toThrow('cannot unpack the workdir');
    expect(readdirSync(outside)).toEqual([]);
  });

  it.each([
    Buffer.from('not an archive'),
    gzipSync('x'.repeat(2000)),
    archive({ path: 'a' }).subarray(0, 40),
  ])('refuses what is not a whole archive', async (data) => {
    await expect(unpackBytes(data)).rejects.toThrow('cannot unpack the workdir');
  });
});
