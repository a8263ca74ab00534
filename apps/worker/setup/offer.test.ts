import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, it, onTestFinished, vi } from 'vitest';
import { freeMemoryBytes } from '#domain/admission';
import { readText } from '../machine/read-text.js';
import { offerOf } from './offer.js';
import { readOptions } from './options.js';
import { ownCgroup } from './own-cgroup.js';

const GIB = 2 ** 30;

it.each([
  [
    'v2',
    {
      ...{
        'memory/p/memory.max': GIB,
        'memory/p/memory.current': GIB / 4,
        'memory/p/cpu.max': '50000 100000',
      },
      ...{
        'memory/p/w/memory.max': 4 * GIB,
        'memory/p/w/memory.current': 0,
        'memory/p/w/cpu.max': '200000 100000',
      },
    },
  ],
  [
    'v1',
    {
      ...{ 'memory/p/memory.limit_in_bytes': GIB, 'memory/p/memory.usage_in_bytes': GIB / 4 },
      ...{ 'memory/p/w/memory.limit_in_bytes': 4 * GIB, 'memory/p/w/memory.usage_in_bytes': 0 },
      ...{ 'cpu/p/cpu.cfs_quota_us': 50_000, 'cpu/p/cpu.cfs_period_us': 100_000 },
      ...{ 'cpu/p/w/cpu.cfs_quota_us': -1, 'cpu/p/w/cpu.cfs_period_us': 100_000 },
    },
  ],
])("a parent's lower limits bind in cgroup %s", async (_, files) => {
  const dir = mkdtempSync(join(tmpdir(), 'berth-offer-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  for (const [name, value] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), `${value}\n`);
  }
  const options = readOptions([
    '--join=ws://localhost',
    '--token-file=t',
    `--cgroup-root=${dir}/memory`,
    '--cgroup=/p/w',
  ]);
  const cgroup = ownCgroup(options);
  const facts = { node: 'w', address: 'h', cgroup, declared: [], keeperPids: [] };
  expect(await offerOf(options, facts, { warn: vi.fn() })).toMatchObject({
    resources: { cpuMillis: 500, memoryBytes: GIB },
    admitsWhenIdle: false,
  });
  expect(freeMemoryBytes(readText, cgroup)).toBe(0.75 * GIB);
});
