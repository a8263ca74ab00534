import type { NodeOffer } from '#contracts';
import { sha256Hex } from '#runtime';
import type { GcsSettings } from '../../../apps/gcs/core/index.js';
import type { Gateway } from '../../../apps/worker-gateway/core/index.js';
import { BrokenNodeCheck } from '../checks/broken-nodes.js';
import { InstanceCheck } from '../checks/instances.js';
import { CopyCheck } from '../checks/copies.js';
import { DeliveryCheck } from '../checks/delivery.js';
import { PreemptionCheck } from '../checks/preemptions.js';
import { ReplyCheck } from '../checks/replies.js';
import { TaskCheck } from '../checks/tasks.js';
import { Witness } from '../checks/witness.js';
import type { Process } from '../world/process.js';
import { Program } from '../world/program.js';
import type { World } from '../world/world.js';
import { ByteService } from './byte-service.js';
import { Client } from './client.js';
import { Cloud } from './cloud.js';
import { SimulatedNode } from './node.js';
import { Services } from './services.js';
import { GATEWAYS } from './settings.js';

/** Two of each service, their machines and a client, with every check attached. */
export class SimulatedCluster {
  readonly services: Services;
  readonly witness: Witness;
  readonly bytes: ByteService;
  readonly delivery: DeliveryCheck;
  readonly replies: ReplyCheck;
  readonly tasks: TaskCheck;
  readonly copies: CopyCheck;
  readonly instances: InstanceCheck;
  readonly cloud: Cloud;
  readonly client: Client;
  readonly programs: Program[] = [];
  /** The latest core at each address. */
  readonly gateways = new Map<string, Gateway>();
  /** Those that the autoscaler did not launch. */
  ownNodes: SimulatedNode[] = [];
  /** Each claims the name of one of those. */
  readonly clones = new Set<SimulatedNode>();

  constructor(
    readonly world: World,
    settings?: Partial<GcsSettings>,
  ) {
    const services = new Services(world);
    this.services = services;
    this.witness = new Witness(world, services.ledger);
    this.replies = new ReplyCheck(world, this.witness);
    this.copies = new CopyCheck(world, this.witness);
    this.bytes = new ByteService(world, this.witness);
    this.delivery = new DeliveryCheck(world, this.witness, this.bytes);
    this.tasks = new TaskCheck(world, this.witness, this.copies, this.delivery);
    new BrokenNodeCheck(world, this.witness, () => this.ownNodes);
    new PreemptionCheck(world, this.witness);
    this.instances = new InstanceCheck(world, this.witness, services.fleet);
    this.cloud = new Cloud(world, this.instances, (name, token, offer) => this.boot(name, token, offer));
    this.client = new Client(world, services.requests, (receipt) => this.replies.received(receipt));
    this.run(['gcs-1', 'gcs-2'], (process) =>
      services.gcs(process, (handle) => this.replies.watch(handle), settings),
    );
    this.run(['scheduler-1', 'scheduler-2'], (process) => services.scheduler(process));
    this.run(['autoscaler-1', 'autoscaler-2'], (process) =>
      services.autoscaler(process, this.cloud.providerFor(process)),
    );
    this.run(GATEWAYS, (process) => {
      const gateway = services.gateway(process);
      this.gateways.set(process.name, gateway);
      return gateway;
    });
  }

  get nodes(): SimulatedNode[] {
    const launched = [...this.cloud.machines.values()].flatMap(({ node }) => node ?? []);
    return [...this.ownNodes, ...this.clones, ...launched];
  }

  /** The gcs that began a term last. */
  get leader(): Program | undefined {
    const process = this.services.requests.responders.at(-1)?.process;
    return this.programs.find(({ name }) => name === process?.name);
  }

  async addNode(name: string, offer: NodeOffer): Promise<SimulatedNode> {
    const token = `${name}-token`;
    await this.client.call('token.create', { name, role: 'worker', node: name, digest: sha256Hex(token) });
    const node = this.boot(name, token, offer);
    this.ownNodes.push(node);
    return node;
  }

  private boot(node: string, token: string, offer: NodeOffer): SimulatedNode {
    const network = { sockets: this.services.sockets, bytes: this.bytes };
    return new SimulatedNode(this.world, network, this.tasks, { node, token, offer });
  }

  private run(names: string[], start: (process: Process) => { stop(): unknown }): void {
    for (const name of names)
      this.programs.push(
        new Program(this.world, name, (process) => {
          const service = start(process);
          return () => service.stop();
        }),
      );
  }
}
