import type { JobInput } from '#contracts';
import { commandOf, type Script } from '../cluster/script.js';
import { LIST, SWEEP } from '../cluster/tables.js';
import type { Random } from '../world/random.js';
import { GIB } from './site.js';

export type Shape = Omit<JobInput, 'command'> & { script?: Partial<Script> };

/** Too large to travel inside an append. */
const STAGED_BYTES = 33 * 1024;
const FOLDER = 'f'.repeat(64);

/** Each fits the site once no node is drained, whatever groups there are. */
const SHAPES: [(random: Random) => Shape, ...((random: Random) => Shape)[]] = [
  (random) => ({ cpu: random.between(1, 4), priority: random.between(0, 2) }),
  (random) => ({ array: random.between(2, 8), memory: '1Gi', script: { runMs: 600 } }),
  (random) => ({ atMostOnce: true, array: random.between(1, 3) }),
  (random) => ({
    atMostOnce: random.chance(0.3),
    gang: 2,
    endsWithLeader: true,
    gpu: random.between(0, 1),
    memory: '1Gi',
  }),
  (random) => ({
    gang: random.between(2, 3),
    strategy: random.pick(['SPREAD', 'STRICT_PACK', 'STRICT_SPREAD']),
  }),
  (random) => ({
    gpu: random.between(1, 2),
    array: random.between(1, 4),
    script: { runMs: random.pick([600, 6000]) },
  }),
  (random) => {
    const shareMillis = random.pick([250, 500, 700]);
    return { gpu: shareMillis / 1000, array: random.between(1, 4), script: { shareMillis } };
  },
  (random) => ({ claims: [random.pick(['whole', 'half'])], array: random.between(1, 2) }),
  (random) => ({ memory: '1Gi', script: { needsBytes: random.pick([1.5, 3]) * GIB, runMs: 600 } }),
  (random) => ({
    retries: random.between(0, 2),
    gang: random.pick([undefined, 2]),
    script: { exitCode: 1, runMs: 600 },
  }),
  () => ({ timeout: '500ms' }),
  (random) => ({ parameters: LIST, maxRunning: random.pick([undefined, 2]) }),
  (random) => ({ parameters: SWEEP, array: random.pick([undefined, '1,4-5']), script: { runMs: 600 } }),
];

/** It is still running when a lease has lapsed, and the time after it. */
export function longShape(random: Random, runMs: number): Shape {
  const tasks = random.pick<Shape>([{}, { array: 3 }, { gang: 3, strategy: 'SPREAD' }, { atMostOnce: true }]);
  const lease = random.chance(0.4) ? { lease: '2s', allowOverlap: false } : {};
  return { cpu: random.pick([0.5, 2]), ...tasks, ...lease, script: { runMs } };
}

export function randomJob(random: Random, { script, ...shape } = random.pick(SHAPES)(random)): JobInput {
  const command = commandOf({
    runMs: random.pick([20, 600, 2000, 5000]),
    ignoresTerm: random.chance(0.3),
    prints: random.pick([undefined, undefined, [20], [20, STAGED_BYTES, 20, 20]]),
    ...script,
  });
  command.push(...(shape.parameters?.columns ?? []).map((column) => `{${column}}`));
  const lease = random.pick<Shape>([{}, {}, {}, { lease: '2s' }, { lease: '4s' }, { allowOverlap: true }]);
  const retries = shape.atMostOnce ? 0 : random.pick([0, 2]);
  const workdir = random.chance(0.3) ? FOLDER : undefined;
  return { command, workdir, grace: '1s', retries, ...lease, ...shape };
}

/** For a fault to aim at: it puts a long task with this lease on most nodes. */
export function everywhere(random: Random, lease: string): JobInput {
  const script = { runMs: 24_000 };
  return randomJob(random, { gang: 4, strategy: 'SPREAD', cpu: 0.5, lease, allowOverlap: false, script });
}
