import { expect, it } from 'vitest';
import { manifestObject } from './manifest.js';
import { parse } from './parse.js';
import { project } from './project.js';

const read = (fields: object) => parse(manifestObject, { kind: 'Project', name: 'a', ...fields }).project;

it.each([
  [
    { cpu: 4, memory: '64Gi' },
    { cpuMillis: 4000, memoryBytes: 64 * 2 ** 30 },
  ],
  [
    { cpu: '500m', gpu: '0.5' },
    { cpuMillis: 500, gpuMillis: 500 },
  ],
  [{ gpu: { H100: 4, 4090: '2' } }, { gpuModels: { H100: 4000, 4090: 2000 } }],
  [
    { gpu: 8, gpuModels: { H100: 4 } },
    { gpuMillis: 8000, gpuModels: { H100: 4000 } },
  ],
  [
    { gpu: 0, licence: 0 },
    { gpuMillis: 0, custom: { licence: 0 } },
  ],
  [{ tpu: 2, constructor: 1 }, { custom: { tpu: 2000, constructor: 1000 } }],
  [{}, undefined],
  [{ gpu: {} }, undefined],
])('reads the amounts %j', (limit, amounts) => {
  expect(read({ limit }).limit).toEqual(amounts);
});

it('gives the same text as the stored event, so that applying it again changes nothing', () => {
  const applied = read({ maxTimeout: '1d', limit: { licence: 1, gpu: 1, cpu: 1 }, weight: 2, parent: 'b' });
  expect(JSON.stringify(project.parse(applied))).toBe(JSON.stringify(applied));
});

it.each([0, 1e-12, 0.5, 1e12])('takes the weight %d', (weight) => {
  expect(read({ weight }).weight).toBe(weight);
});

it.each([
  [{ limit: { mem: '64Gi' } }, 'limit.mem: is spelled memory'],
  [{ limit: { CPU: 4 } }, 'limit.CPU: is spelled cpu'],
  [{ limit: { gpus: { H100: 4 } } }, 'limit.gpus: is spelled gpu'],
  [{ limit: { 'nvidia.com/gpu': 4 } }, 'limit["nvidia.com/gpu"]: is spelled gpu'],
  [{ limit: { gpu: 4, gpuModel: 'H100' } }, 'limit.gpuModel: write GPUs by model as in gpuModels: {H100: 4}'],
  [{ limit: { resources: { licence: 2 } } }, 'limit.resources: name each custom resource beside cpu'],
  [{ limit: { memory: 64 } }, 'limit.memory: is under a megabyte; add a unit'],
  [{ limit: { gpu: -1 } }, 'limit.gpu: must not be negative'],
  [{ limit: { gpu: 'many' } }, 'limit.gpu: expected a quantity'],
  [{ limit: { gpu: { H100: 'many' } } }, 'limit.gpu.H100: expected a quantity'],
  [{ limit: { gpu: { '-': 1 } } }, 'expected a model, such as H100'],
  [{ limit: { gpu: { H100: 1 }, gpuModels: { A100: 1 } } }, 'limit.gpu: beside gpuModels, must be a number'],
  [{ limit: { licence: null } }, 'limit.licence: expected a quantity'],
  [{ limit: { 'gpu:H100': 4 } }, 'must start with a letter or digit'],
  [{ limit: 8 }, 'limit: must be an object'],
  [{ limits: {} }, 'unknown field "limits"; did you mean "limit"?'],
  [{ guarantee: { gpu: 4, gpuModels: { H100: 4, A100: 2 } } }, 'guarantee: gpu counts all models'],
  [{ weight: -1 }, 'weight: must be at least 0'],
  [{ weight: 1e-300 }, 'weight: must be 0, or at least'],
  [{ weight: 1e13 }, 'weight: must be at most'],
  [{ parent: 'a' }, 'parent: must be another project'],
  [{ maxPriority: -1 }, 'maxPriority: must be at least 0'],
  [{ maxPriority: 5, urgentPriority: 6 }, 'urgentPriority: must be at most maxPriority, 5'],
  [{ maxTimeout: 0 }, 'maxTimeout: must be above zero'],
  [{ maxTimeout: '1h', defaultTimeout: '2h' }, 'defaultTimeout: must be at most maxTimeout, 1h'],
])('refuses %j', (fields, message) => {
  expect(() => read(fields)).toThrow(message);
});
