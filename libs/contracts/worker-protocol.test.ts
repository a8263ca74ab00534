import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { gpuSlice } from './devices/index.js';
import { nodeOffer } from './node.js';
import { decodeGatewayMessage, hello, omitRepeatedCommands, type Assignment } from './worker-protocol.js';

const BASE = {
  project: 'p',
  task: 0,
  tasks: 1,
  number: 1,
  node: 'n',
  graceMs: 0,
  gang: false,
  phase: 'run',
} as const;

function assigned(job: string, command: string[], env?: Record<string, string>): Assignment {
  return { ...BASE, attempt: 'a', job, command, env, resources: { cpuMillis: 1, memoryBytes: 0 } };
}

const frameOf = (put: Assignment[]) =>
  JSON.stringify({ type: 'change', connection: 'c', position: 1, put, remove: [] });

describe('the commands in a frame', () => {
  it('are sent once for tasks that share them', () => {
    const task = assigned('j', ['run'], { A: '1' });
    expect(omitRepeatedCommands([task, task]).map(({ command, env }) => [command, env])).toEqual([
      [['run'], { A: '1' }],
      [[], undefined],
    ]);
  });

  it('reach each task as its own, also where the tasks of a job differ', () => {
    const task = fc.tuple(
      fc.constantFrom('j1', 'j2'),
      fc.constantFrom(['one'], ['two']),
      fc.constantFrom(undefined, { A: '1' }, { A: '2' }),
    );
    const roundTrips = fc.property(fc.array(task), (tasks) => {
      const put = tasks.map((each) => assigned(...each));
      expect(decodeGatewayMessage(frameOf(omitRepeatedCommands(put)))).toEqual(JSON.parse(frameOf(put)));
    });
    fc.assert(roundTrips, { seed: 1 });
  });

  it("are never taken from another job's task", () => {
    const frame = frameOf([assigned('j1', ['run']), assigned('j2', [])]);
    expect(() => decodeGatewayMessage(frame)).toThrow('command: is missing');
  });
});

describe("a worker's offer", () => {
  const { offer } = hello.shape;

  it('has the fields and bounds of the offer in the ledger, so that gcs can record whichever it gets', () => {
    expect(z.toJSONSchema(offer)).toEqual(z.toJSONSchema(nodeOffer));
  });

  it('is refused for a bad field of a slice, though an unknown one beside it is ignored', () => {
    const slice = gpuSlice('n', [{ uuid: 'GPU-0', index: 0, model: 'A100', memoryBytes: 1 }]);
    const { error } = offer.shape.slices.safeParse([{ ...slice, novelty: 1, kind: 'Pod' }]);
    expect(error?.issues.map(({ path }) => path)).toEqual([[0, 'kind']]);
  });
});
