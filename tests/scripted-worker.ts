import { once } from 'node:events';
import { onTestFinished } from 'vitest';
import { WebSocket } from 'ws';
import {
  WORKER_PATH,
  WORKER_PROTOCOLS,
  type Hello,
  type Assignment,
  type AttemptReport,
  type GatewayMessage,
  type NodeOffer,
} from '#contracts';
import { until, type TestCluster } from '#testing';

const successOf = ({ attempt, phase }: Assignment): AttemptReport =>
  phase === 'admit'
    ? { kind: 'admitted', attempt, port: 1 }
    : { kind: 'ended', attempt, reason: 'EXITED', exitCode: 0 };

/** With a new token for the node. */
export async function helloOf(
  cluster: TestCluster,
  node: string,
  more: Partial<NodeOffer> = {},
): Promise<Hello> {
  const { secret: token } = await cluster.client.createToken({ name: node, role: 'worker', node });
  const resources = { cpuMillis: 2000, memoryBytes: 2 ** 30 };
  const offer = { resources, labels: {}, address: '127.0.0.1', maxTasks: 100, ...more };
  const journal = { journal: node, generation: 1, active: [], finished: [] };
  return { type: 'hello', protocol: WORKER_PROTOCOLS, token, node, offer, ...journal };
}

/**
 * A socket to the gateway that says whatever a test tells it to, and is closed when that test ends.
 * It runs nothing: it admits whatever it is given, and says at once that it exited with 0.
 */
export class ScriptedWorker {
  /** The messages that it does not answer by itself. */
  readonly received: GatewayMessage[] = [];
  probes = 0;
  answersProbes = true;
  answersChanges = true;
  private viewVersion = 0;

  static async dial(cluster: TestCluster): Promise<ScriptedWorker> {
    const worker = new ScriptedWorker(new WebSocket(new URL(WORKER_PATH, cluster.record.gatewayUrl)));
    onTestFinished(() => worker.socket.terminate());
    await once(worker.socket, 'open');
    return worker;
  }

  static async join(
    cluster: TestCluster,
    node: string,
    more: Partial<NodeOffer> = {},
  ): Promise<ScriptedWorker> {
    const hello = await helloOf(cluster, node, more);
    const worker = await ScriptedWorker.dial(cluster);
    worker.send(hello);
    await until(() => worker.received.shift()?.type === 'welcome', `${node} to be welcomed`);
    return worker;
  }

  private constructor(readonly socket: WebSocket) {
    socket.on('message', (frame) => this.take(JSON.parse(String(frame))));
    socket.on('error', () => undefined);
  }

  send(message: object): void {
    this.socket.send(JSON.stringify(message));
  }

  sendView(): void {
    this.send({ type: 'view', version: ++this.viewVersion, holding: 0 });
  }

  private take(message: GatewayMessage): void {
    if (message.type === 'probe') {
      this.probes++;
      if (this.answersProbes) this.sendView();
    } else if (message.type === 'change' && this.answersChanges) {
      if (message.put.length > 0) this.send({ type: 'reports', reports: message.put.map(successOf) });
    } else this.received.push(message);
  }
}
