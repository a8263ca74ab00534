import type { NodeOffer, ScalingFact } from '#contracts';
import { labelsOfType } from '../../cluster/index.js';
import { slicesOfType, slicesOn } from '../../scheduling/index.js';
import { TestLedger } from '../test-ledger.js';
import * as scaling from '../../scaling/index.js';

/** For tests and benchmarks: a fleet beside a ledger. Its one provider is `cloud`. */
export class TestFleet extends TestLedger implements scaling.ScalingContext {
  readonly fleet = scaling.emptyFleet();
  readonly cache = new scaling.ScaleUpCache();
  readonly providers = new Set(['cloud']);
  private launched = 0;

  type(name: string, resources: object, fields: object = {}): this {
    const defaults = { kind: 'NodeType', provider: 'cloud', max: 100 };
    this.apply({ ...defaults, name, resources: { memory: '4Gi', ...resources }, ...fields });
    return this;
  }

  recordScaling(...facts: ScalingFact[]): void {
    const time = new Date(this.nowMs).toISOString();
    for (const fact of facts) scaling.evolveFleet(this.fleet, { ...fact, time });
  }

  /** Requests what the plan calls for, and counts it by type. */
  launch(inFlight = Infinity): Record<string, number> {
    const counts: Record<string, number> = {};
    for (const { type: spec, reason } of scaling.planScaleUp(this).dueLaunches(this.fleet, inFlight)) {
      const data = { instance: `${spec.name}-${++this.launched}`, nodeType: spec.name, spec, reason };
      this.recordScaling({ type: 'instance.requested', data });
      counts[spec.name] = (counts[spec.name] ?? 0) + 1;
    }
    return counts;
  }

  /** The instance's node joins, with what its type declares unless `offer` says otherwise. */
  boot(instance: scaling.Instance, offer: Partial<NodeOffer> = {}): void {
    const { id, spec } = instance;
    const slices = slicesOn(id, slicesOfType(spec));
    this.join(id, { resources: spec.resources, labels: labelsOfType(spec), slices, ...offer });
    this.recordScaling({ type: 'instance.running', data: scaling.about(instance) });
  }

  /** What `berth why` would add about the job or group. */
  why(name: string): string | undefined {
    const owner = this.cluster.groups.get(name) ?? this.cluster.jobs.get(name);
    return owner && scaling.explainScaleUp(scaling.planScaleUp(this), owner).note;
  }
}
