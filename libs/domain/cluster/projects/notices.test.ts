import { beforeEach, expect, it } from 'vitest';
import { NODE_TYPE_LABEL } from '#contracts';
import { TestLedger } from '../../testing/index.js';
import { limitObstacleOf, noticesOnProjects } from './notices.js';

let ledger: TestLedger;
beforeEach(() => {
  ledger = new TestLedger();
  ledger.join('n', {
    custom: { licence: 1000 },
    gpus: ['NVIDIA H100', 'NVIDIA H100'],
    labels: { [NODE_TYPE_LABEL]: 'big' },
  });
});

function noticesOn(...projects: object[]): string[] {
  const applied = ledger.apply(...projects.map((it) => ({ kind: 'Project', name: 'a', ...it })));
  return noticesOnProjects(
    ledger.cluster,
    applied.map(({ name }) => name),
  );
}

it.each([
  [{ guarantee: { gpu: { H100: 2 }, cpu: 4 }, limit: { gpu: { h100: 9 }, licence: 9 } }, undefined],
  [{ guarantee: { cpu: 5 } }, 'projects are guaranteed 5 cores in all, but the nodes have only 4 cores'],
  [{ guarantee: { gpu: { A100: 1 } } }, 'projects are guaranteed 1 A100 GPU in all, but the nodes have none'],
  [
    { guarantee: { cpu: 0, gpu: 1 } },
    'the guarantee of a has 0 cores, so it covers no task that needs one; leave cpu out',
  ],
  [{ limit: { license: 1 } }, 'a has a limit on license, which no node has; did you mean "licence"?'],
  [
    { limit: { H100: 1 } },
    'a has a limit on H100, which no node has; for a GPU model, write gpuModels: {H100: N}',
  ],
  [
    { ownerLimit: { gpu: { H200: 1 } } },
    'a has a limit on H200 GPUs, which no node has; they have NVIDIA H100',
  ],
])('says of %j: %s', (terms, notice) => {
  expect(noticesOn(terms)).toEqual(notice ? [notice] : []);
});

it('adds up the guarantees at the top, against the nodes and those that may be launched', () => {
  const resources = { cpu: 4, memory: '16Gi', gpu: 2 };
  ledger.apply({ kind: 'NodeType', name: 'big', provider: 'local', resources, max: 3 });
  expect(noticesOn({ guarantee: { gpu: 4 } }, { name: 'b', parent: 'a', guarantee: { gpu: 4 } })).toEqual([]);
  expect(noticesOn({ name: 'c' }, { name: 'd', parent: 'c', guarantee: { gpu: 3 } })).toEqual([
    'projects are guaranteed 7 GPUs in all, but the nodes and node types can give only 6 GPUs',
  ]);
});

it('notices a name that differs only in case from one in use', () => {
  ledger.submit({ project: 'vision' });
  expect(noticesOn({ name: 'Vision' })).toEqual([
    'Vision is not the project vision, which is in use: letter case counts',
  ]);
});

it('tells of work that is larger than a limit, and not of work that only has to wait', () => {
  noticesOn({ name: 'default', limit: { cpu: 3 } });
  ledger.start(ledger.submit({ cpu: 3 }), 'n');
  ledger.createGroup({ name: 'g', bundles: [{ cpu: 2, count: 2 }] });
  const jobs = [{ gang: 4 }, { array: 4 }, { group: 'g', gang: 4 }].map((job) =>
    ledger.job(ledger.submit(job)),
  );
  const obstacle = 'it needs 4 cores, and the limit of project default is 3 cores';
  expect([ledger.cluster.groups.get('g'), ...jobs].map(limitObstacleOf)).toEqual([
    obstacle,
    obstacle,
    undefined,
    undefined,
  ]);
});
