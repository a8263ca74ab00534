import { scalingFormat, type LedgerEntry } from '#contracts';
import { ChainAuditor } from '#domain/audit';
import type { LaunchRequest } from '../../../apps/autoscaler/core/index.js';
import type { CloudObserver } from '../cluster/cloud.js';
import type { Database } from '../world/database.js';
import type { World } from '../world/world.js';
import type { Witness } from './witness.js';

/** Compares what the provider is asked with the autoscaler's store and the ledger. */
export class InstanceCheck implements CloudObserver {
  /** Requested, and not yet recorded as terminated. */
  readonly open = new Set<string>();
  private readonly requested = new Set<string>();
  /** Those of `open` that are not being given up. The scenario has one node type. */
  private readonly wanted = new Set<string>();
  /** Machines that run, and were made before their termination began. A later one is found by listings. */
  private readonly running = new Set<string>();
  private readonly dismissed = new Set<string>();
  private readonly chain = new ChainAuditor(scalingFormat);

  constructor(
    private readonly world: World,
    private readonly witness: Witness,
    fleet: Database,
  ) {
    fleet.observers.push(this);
  }

  committed(entries: LedgerEntry[]): void {
    const { world, wanted } = this;
    for (const entry of entries) {
      const event = this.chain.see(entry);
      const [broken] = this.chain.violations;
      if (broken) world.fail(`the autoscaler's event ${broken.position}: ${broken.message}`);
      if (!event) return;
      const { type, data } = event;
      if (world.trace) world.note('fleet', `${type} ${JSON.stringify({ ...data, spec: undefined })}`);
      if (type === 'instance.terminating') this.dismissed.add(data.instance);
      if (type === 'instance.failed' && data.reason.includes('refused')) this.dismissed.add(data.instance);
      if (type === 'instance.terminated' && this.running.has(data.instance))
        world.fail(`${data.instance} is called terminated while its machine runs`);
      if (type === 'instance.requested') {
        for (const set of [this.open, this.requested, wanted]) set.add(data.instance);
        if (wanted.size > data.spec.max) world.fail(`${data.instance} is one more than its type allows`);
      } else if (type === 'instance.terminated') this.open.delete(data.instance);
      else if (type === 'instance.terminating' || type === 'instance.draining' || type === 'instance.failed')
        wanted.delete(data.instance);
    }
  }

  launching(request: LaunchRequest, first = request): void {
    if (!this.requested.has(request.instance))
      this.world.fail(`${request.instance} is launched before its intent is stored`);
    if (request.token !== first.token)
      this.world.fail(`${request.instance} is launched twice, under two tokens`);
  }

  made(instance: string): void {
    if (!this.dismissed.has(instance)) this.running.add(instance);
  }

  ended(instance: string): void {
    this.running.delete(instance);
  }

  terminating(instance: string): void {
    const { cluster, lost } = this.witness;
    const node = cluster.nodes.get(instance);
    if (node && node.life !== 'retired' && lost.length === 0)
      this.world.fail(
        `${instance} is terminated while its node is ${node.life} with ${node.attempts.size} attempts`,
      );
  }
}
