import { once } from 'node:events';
import { onTestFinished } from 'vitest';
import { WebSocket } from 'ws';
import { WORKER_PATH, type GatewayMessage, type WorkerMessage } from '#contracts';
import { until, type TestCluster } from '#testing';

/** The least that a gateway takes for a worker. It runs nothing, and reports each attempt as a success at once. */
export class ScriptedWorker {
  probes = 0;
  answersProbes = true;
  private welcomed = false;
  private version = 0;

  /** It is gone when the running test ends. */
  static async join(cluster: TestCluster, node: string): Promise<ScriptedWorker> {
    const { secret } = await cluster.client.createToken({ name: node, role: 'worker', node });
    const worker = new ScriptedWorker(new WebSocket(new URL(WORKER_PATH, cluster.record.gatewayUrl)));
    onTestFinished(() => worker.socket.terminate());
    await once(worker.socket, 'open');
    worker.send({
      type: 'hello',
      protocol: 1,
      token: secret,
      node,
      journal: node,
      generation: 1,
      active: [],
      finished: [],
      offer: {
        resources: { cpuMillis: 2000, memoryBytes: 2 ** 30 },
        labels: {},
        address: '127.0.0.1',
        maxTasks: 100,
      },
    });
    await until(() => worker.welcomed, `${node} to be welcomed`);
    return worker;
  }

  private constructor(readonly socket: WebSocket) {
    socket.on('error', () => undefined);
    socket.on('message', (frame: Buffer) => this.take(JSON.parse(frame.toString()) as GatewayMessage));
  }

  sendView(): void {
    this.send({ type: 'view', version: ++this.version, holding: 0 });
  }

  send(message: WorkerMessage): void {
    this.socket.send(JSON.stringify(message));
  }

  private take(message: GatewayMessage): void {
    if (message.type === 'welcome') this.welcomed = true;
    if (message.type === 'probe') this.probes++;
    if (message.type === 'probe' && this.answersProbes) this.sendView();
    if (message.type !== 'change' || message.put.length === 0) return;
    this.send({
      type: 'reports',
      reports: message.put.map(({ attempt }) => ({ kind: 'ended', attempt, reason: 'EXITED', exitCode: 0 })),
    });
  }
}
