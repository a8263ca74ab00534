import { expect, it } from 'vitest';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({ replicas: { autoscaler: 0 }, worker: { standInGpus: 4 } });

it("exports a file's job the whole environment but the token, and leaves none of it for the next task", async () => {
  const line = `greet; printenv LINES_2 BERTH_TOKEN; echo "[$CUDA_VISIBLE_DEVICES]"`;
  const job = { kind: 'Job', command: ['bash', '-c', line], selector: 'berth.dev/node=local-1' };
  const env = {
    'BASH_FUNC_greet%%': '() { echo hello\n}',
    LINES_2: 'a\nb',
    BERTH_TOKEN: cluster.record.token,
    CUDA_VISIBLE_DEVICES: '7',
  };
  const outputOf = async (fields: object): Promise<string> => {
    const input = JSON.stringify({ ...job, ...fields });
    const [{ name }] = JSON.parse(
      await cluster.spawn(['apply', '--json', '-f', '-'], { env, input }).output(),
    );
    return cluster.spawn(['logs', '--follow', name]).output();
  };

  expect(await outputOf({ exportEnv: true })).toBe('hello\na\nb\n[]\n');
  expect(await outputOf({})).toBe('[]\n');
});
