import { afterAll, beforeEach, onTestFinished } from 'vitest';
import { Sandbox, TestCluster, type ClusterOptions } from '#testing';

function closeWithTest<S extends Sandbox>(sandbox: S): S {
  onTestFinished(async ({ task }) => {
    if (task.result?.state === 'fail') console.error(sandbox.logs());
    await sandbox.close();
  }, 120_000);
  return sandbox;
}

/** One cluster for a whole file: `const cluster = await sharedCluster()` at its top. Failures print the logs. */
export async function sharedCluster(options?: ClusterOptions): Promise<TestCluster> {
  const cluster = await TestCluster.start(options);
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.logs())));
  afterAll(() => cluster.close());
  return cluster;
}

/** A cluster for the running test alone. */
export async function ownCluster(options?: ClusterOptions): Promise<TestCluster> {
  return closeWithTest(await TestCluster.start(options));
}

/** An empty BERTH_DIR for the running test alone. */
export function ownSandbox(): Sandbox {
  return closeWithTest(new Sandbox());
}
