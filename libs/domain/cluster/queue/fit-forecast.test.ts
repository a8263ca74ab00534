import { describe, expect, it } from 'vitest';
import { TestLedger } from '../../testing/index.js';
import { FitForecast } from './fit-forecast.js';

function pool() {
  const ledger = new TestLedger();
  const forecast = new FitForecast(ledger.cluster);
  ledger.join('a', { cpu: 8, gpus: ['A100', 'A100'], labels: { zone: 'a' }, custom: { fpga: 1000 } });
  ledger.join('b', { gpus: ['T4'], labels: { zone: 'b' } });
  ledger.join('c', { memoryGib: 64 });
  const about = (owner) => {
    for (const event of ledger.unread.splice(0)) forecast.observe(event);
    return forecast.obstacleOf(owner, ledger.nowMs);
  };
  return { ledger, about, ask: (job) => about(ledger.job(ledger.submit(job))) };
}

const h100Type = (max) => ({
  kind: 'NodeType',
  name: 'big',
  provider: 'local',
  resources: { cpu: 8, memory: '16Gi', gpu: 1 },
  gpuModel: 'H100',
  max,
});

describe('work that no node could hold', () => {
  it.each([
    [{ gpuModel: 'H100' }, 'all 3 nodes lack a GPU of model H100 (they have A100 and T4)'],
    [{ gpuModel: ['H100', 'B200'] }, 'all 3 nodes lack a GPU of model H100 or B200 (they have A100 and T4)'],
    [
      { gpuMemory: '96Gi' },
      'all 3 nodes lack a GPU with 96Gi of memory (they have A100 with 80Gi and T4 with 80Gi)',
    ],
    [{ gpu: 4 }, 'of 3 nodes, 2 have fewer than 4 GPUs (they have at most 2) and 1 lacks a GPU'],
    [{ selector: 'zone=c' }, 'all 3 nodes lack the label zone=c (they have zone=a and zone=b)'],
    [{ selector: 'berth.dev/node=d' }, 'all 3 nodes are not named d'],
    [{ resources: { fgpa: 1 } }, 'all 3 nodes lack the resource fgpa (they have fpga)'],
    [
      { resources: { fpga: 2 } },
      'of 3 nodes, 2 lack the resource fpga and 1 has less than 2 of the resource fpga (it has 1)',
    ],
    [{ cpu: 9 }, 'all 3 nodes have fewer than 9 cores (they have at most 8)'],
    [{ memory: '65Gi' }, 'all 3 nodes have less than 65Gi of memory (they have at most 64Gi)'],
    [
      { gpuModel: 'A100', selector: 'zone!=a' },
      'of 3 nodes, 2 lack a GPU of model A100 (they have T4) and 1 has the unwanted label zone=a',
    ],
    [
      { gang: 4, gpu: 1 },
      'it needs room for 4 tasks at once; of 3 nodes, 2 have room for only a part of it and 1 lacks a GPU',
    ],
    [
      { gang: 4, strategy: 'STRICT_SPREAD' },
      'it needs 4 distinct nodes; all 3 nodes have room for only a part of it',
    ],
  ])('is told what they lack: %j', (job, told) => expect(pool().ask(job)).toBe(told));

  it('may be a group', () => {
    const { ledger, about } = pool();
    ledger.createGroup({ name: 'g', bundles: [{ cpu: 1 }, { gpuModel: 'H100' }] });
    expect(about(ledger.cluster.groups.get('g'))).toContain('lack a GPU of model H100');
  });
});

it('is silent about work that must only wait, for a busy or draining node', () => {
  const { ledger, ask } = pool();
  ledger.start(ledger.submit({ cpu: 8 }), 'a');
  ledger.drain('b');
  for (const job of [{ cpu: 8 }, { gpuModel: 'T4' }, { gang: 3, gpu: 1 }, { gang: 9, strategy: 'SPREAD' }])
    expect(ask(job)).toBeUndefined();
});

it('follows nodes as they come and go', () => {
  const { ledger, ask } = pool();
  expect(ask({ gpuModel: 'H100' })).toBeDefined();
  ledger.join('d', { gpus: ['NVIDIA H100 80GB HBM3'] });
  expect(ask({ gpuModel: 'H100' })).toBeUndefined();
  ledger.lose('d');
  expect(ask({ gpuModel: 'H100' })).toBeDefined();
});

it('counts on the nodes that may be launched, up to the maximum of their type', () => {
  const { ledger, ask } = pool();
  expect(ask({ gpuModel: 'H100' })).toBeDefined();
  ledger.apply(h100Type(2));
  expect(ask({ gpuModel: 'H100' })).toBeUndefined();
  expect(ask({ gpuModel: 'H100', gang: 2 })).toBeUndefined();
  expect(ask({ gpuModel: 'H100', gang: 3 })).toMatch(/^it needs room for 3 tasks at once/);
  expect(ask({ gpuModel: 'B200' })).toMatch(
    /; the only node type lacks a GPU of model B200 \(it has H100\)$/,
  );
});

it('bounds its work on a flood of distinct requests, but not on equal ones', () => {
  const { ledger, ask } = pool();
  for (let count = 0; count < 300; count++) ledger.join(`n${count}`);
  const flood = Array.from({ length: 300 }, (_, index) => ask({ cpu: 100 + index }));
  expect(flood[0]).toBeDefined();
  expect(flood.at(-1)).toBeUndefined();
  expect(ask({ cpu: 100 })).toBe(flood[0]);
  ledger.wait(1000);
  expect(ask({ cpu: 399 })).toBeDefined();
});
