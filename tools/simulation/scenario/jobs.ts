import type { JobInput } from '#contracts';
import { commandOf, type Script } from '../cluster/script.js';
import type { Random } from '../world/random.js';
import { GIB } from './site.js';

export type Shape = Omit<JobInput, 'command'> & { script?: Partial<Script> };

/** Each fits the site once no node is drained, whatever groups there are. */
const SHAPES: [(random: Random) => Shape, ...((random: Random) => Shape)[]] = [
  (random) => ({ cpu: random.between(1, 4), priority: random.between(0, 2) }),
  (random) => ({ array: random.between(2, 8), memory: '1Gi', script: { runMs: 600 } }),
  (random) => ({ atMostOnce: true, array: random.between(1, 3) }),
  (random) => ({ atMostOnce: random.chance(0.3), gang: 2, gpu: random.between(0, 1), memory: '1Gi' }),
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
];

export function randomJob(random: Random, { script, ...shape } = random.pick(SHAPES)(random)): JobInput {
  const command = commandOf({
    runMs: random.pick([20, 600, 2000, 5000]),
    ignoresTerm: random.chance(0.3),
    prints: random.chance(0.3),
    ...script,
  });
  return { command, grace: '1s', ...shape };
}
