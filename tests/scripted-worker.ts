import { once } from 'node:events';
import { WebSocket } from 'ws';
import { WORKER_PATH, type GatewayMessage, type NodeOffer } from '#contracts';
import { until, type TestCluster } from '#testing';

/** A socket to the gateway that says whatever a test tells it to. */
export class ScriptedWorker {
  readonly received: GatewayMessage[] = [];
  onMessage: (message: GatewayMessage) => void = (message) => void this.received.push(message);

  static async dial(cluster: TestCluster): Promise<ScriptedWorker> {
    const worker = new ScriptedWorker(new WebSocket(cluster.record.gatewayUrl + WORKER_PATH));
    await once(worker.socket, 'open');
    return worker;
  }

  static async join(
    cluster: TestCluster,
    node: string,
    more: Partial<NodeOffer> = {},
  ): Promise<ScriptedWorker> {
    const { secret: token } = await cluster.client.createToken({ name: node, role: 'worker', node });
    const worker = await ScriptedWorker.dial(cluster);
    const resources = { cpuMillis: 1000, memoryBytes: 2 ** 30 };
    const offer = { resources, labels: {}, address: '127.0.0.1', maxTasks: 1, ...more };
    const journal = { journal: node, generation: 1, active: [], finished: [] };
    worker.send({ type: 'hello', protocol: 1, token, node, offer, ...journal });
    await until(() => worker.received.pop()?.type === 'welcome');
    return worker;
  }

  private constructor(readonly socket: WebSocket) {
    socket.on('message', (frame) => this.onMessage(JSON.parse(String(frame))));
    socket.on('error', () => undefined);
  }

  send(message: object): void {
    this.socket.send(JSON.stringify(message));
  }

  /** From now on it admits whatever it is given, and says that it exited with 0. */
  succeedAtAll(): void {
    this.onMessage = (message) => {
      if (message.type === 'probe') this.send({ type: 'view', version: Date.now(), holding: 0 });
      if (message.type !== 'change') return;
      const reports = message.put.map(({ attempt, phase }) =>
        phase === 'admit'
          ? { kind: 'admitted', attempt, port: 1 }
          : { kind: 'ended', attempt, reason: 'EXITED', exitCode: 0 },
      );
      this.send({ type: 'reports', reports });
    };
  }
}
