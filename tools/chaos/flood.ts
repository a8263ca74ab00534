import { formatBytes, type BerthError } from '#contracts';
import { TestCluster } from '#testing';

const SENDERS = 64;
const ROUNDS = 10;
const ROUND_MS = 5000;
const JOB = { command: ['echo', 'x'.repeat(10_000)], cpu: 64 };
const MEASURED = ['gcs', 'scheduler', 'worker-gateway'];

/** Floods a full queue beside an array that runs, and prints how the refusals and the memory keep up. */
export async function flood(): Promise<string[]> {
  const cluster = await TestCluster.start({ env: { BERTH_BACKLOG_LIMIT: '4Mi' } });
  const problems = new Set<string>();
  try {
    const { client } = cluster;
    const { secret } = await client.createToken({ name: 'flood', role: 'submitter', projects: ['flood'] });
    const flooder = cluster.clientOf(secret);
    for (let round = 1; round <= ROUNDS; round++) {
      const startedAtMs = performance.now();
      const busyMs: number[] = [];
      let taken = 0;
      let workMs: number | undefined;
      const work = async (): Promise<void> => {
        const { state } = await client.wait(await client.submit({ command: ['true'], array: 20 }));
        if (state !== 'SUCCEEDED') problems.add(`an array is ${state}`);
        workMs = performance.now() - startedAtMs;
      };
      const send = async (): Promise<void> => {
        while (workMs === undefined || performance.now() - startedAtMs < ROUND_MS) {
          const sentAtMs = performance.now();
          await flooder.submit(JOB, { retryForMs: 0 }).then(
            () => taken++,
            ({ code, message }: BerthError) =>
              code === 'busy' ? busyMs.push(performance.now() - sentAtMs) : problems.add(message),
          );
        }
      };
      await Promise.all([work(), ...Array.from({ length: SENDERS }, send)]);
      busyMs.sort((a, b) => a - b);
      const at = (share: number): string => busyMs[Math.floor(busyMs.length * share)]?.toFixed(0) ?? '-';
      const memory = MEASURED.map(
        async (name) =>
          `${name} ${formatBytes((await cluster.metric(name, 'process_resident_memory_bytes')) ?? 0)}`,
      );
      console.log(
        `round ${round}: ${taken} taken, ${busyMs.length} busy (median ${at(0.5)} ms, 99% ${at(0.99)} ms); ` +
          `20 tasks ran in ${workMs?.toFixed(0)} ms; resident: ${(await Promise.all(memory)).join(', ')}`,
      );
    }
  } finally {
    await cluster.close();
  }
  return [...problems];
}
