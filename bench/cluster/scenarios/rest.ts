import { setTimeout as sleep } from 'node:timers/promises';
import { SERVICE_NAMES } from '#local-cluster';
import { Sandbox } from '#testing';
import { timeMs } from '../figures.js';
import { memoryMbOf } from '../meters.js';
import type { Scenario } from '../rig.js';

const IDLE_MS = 30_000;

export const idle: Scenario = {
  summary: 'An idle cluster of 1,000 nodes, Postgres and NATS included',
  once: true,
  async run(rig) {
    await rig.workers.grow(1000, { cpu: 32 });
    await sleep(10_000);
    const [position, before] = [await rig.api.position(), rig.cpuMs()];
    await sleep(IDLE_MS);
    const shares = Object.entries(rig.cpuMs()).flatMap(([name, ms]) =>
      name === 'driver'
        ? []
        : [[`idle.cpu.${name}.percent`, (100 * (ms - (before[name] ?? 0))) / IDLE_MS] as const],
    );
    return {
      'idle.ofOneCore.percent': shares.reduce((sum, [, share]) => sum + share, 0),
      'idle.growth.events': (await rig.api.position()) - position,
      'idle.largestService.mb': Math.max(...SERVICE_NAMES.map((name) => rig.memoryMb(name))),
      ...Object.fromEntries(shares),
    };
  },
};

export const cold: Scenario = {
  summary: '"berth up" in an empty folder to the first job done, and the memory of idle services',
  async run() {
    const sandbox = new Sandbox();
    try {
      const tookMs = await timeMs(() =>
        sandbox.output('up', '--detach').then(() => sandbox.output('run', '--', 'true')),
      );
      await sleep(3000);
      return {
        'cold.firstJob.ms': tookMs,
        'cold.largestService.mb': Math.max(
          ...SERVICE_NAMES.map((name) => memoryMbOf(sandbox.pid(name) ?? 0, 'VmRSS')),
        ),
      };
    } finally {
      await sandbox.close();
    }
  },
};
