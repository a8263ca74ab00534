import {
  manifestObject,
  parse,
  type Fact,
  type LedgerEvent,
  type NodeOffer,
  type NodeType,
  type ScalingFact,
} from '#contracts';
import { applyObjects, drive, emptyCluster, evolve, type Context } from '../../cluster/index.js';
import { evolveFleet } from '../evolve.js';
import { about, emptyFleet, type Instance } from '../fleet.js';
import { slicesOn, unusedDevices } from '../../scheduling/index.js';
import { Experience } from '../plan/experience.js';
import { dueLaunches } from '../plan/launches.js';
import { declaredSample } from '../plan/moulds.js';
import { noteOn } from '../plan/notes.js';
import { planScaling, type Plan } from '../plan/plan.js';

const CAUSE = { command: 'scene' };

/** A cluster and a fleet that tests and benchmarks set up by hand. Its one provider is `cloud`. */
export class Scene {
  readonly cluster = emptyCluster();
  readonly fleet = emptyFleet();
  readonly experience = new Experience();
  readonly providers = new Set(['cloud']);
  nowMs = 1_000_000;
  private launched = 0;

  /** As `berth apply` would. Returns the name or id of the first. */
  apply(...objects: object[]): string {
    const context: Context = {
      cluster: this.cluster,
      nowMs: this.nowMs,
      actor: 'admin',
      idTag: 'x',
      unusedDevices,
    };
    const checked = objects.map((object) => ({ object: parse(manifestObject, object), project: 'default' }));
    return drive(context, CAUSE, applyObjects(context, checked), () => undefined)[0]?.name ?? '';
  }

  type(name: string, resources: object, fields: object = {}): this {
    this.apply({
      kind: 'NodeType',
      name,
      provider: 'cloud',
      resources: { memory: '4Gi', ...resources },
      max: 100,
      ...fields,
    });
    return this;
  }

  job(fields: object = {}): string {
    return this.apply({ kind: 'Job', command: ['true'], ...fields });
  }

  happen(...facts: Fact[]): void {
    for (const fact of facts) {
      const envelope = {
        position: this.cluster.position + 1,
        version: 1,
        time: this.time,
        actor: 'gcs',
        cause: CAUSE,
      };
      evolve(this.cluster, { ...envelope, ...fact } as LedgerEvent);
    }
  }

  record(...facts: ScalingFact[]): void {
    for (const fact of facts) evolveFleet(this.fleet, { ...fact, time: this.time });
  }

  plan(): Plan {
    return planScaling(this);
  }

  /** Requests what the plan calls for, and counts it by type. */
  launch(inFlight = Infinity): Record<string, number> {
    const counts: Record<string, number> = {};
    for (const { type, reason } of dueLaunches(this.plan(), this.fleet, inFlight)) {
      this.request(type, reason);
      counts[type.name] = (counts[type.name] ?? 0) + 1;
    }
    return counts;
  }

  request(spec: NodeType, reason: string): void {
    const instance = `${spec.name}-${++this.launched}`;
    this.record({ type: 'instance.requested', data: { instance, nodeType: spec.name, spec, reason } });
  }

  /** The instance's node joins, with what its type declares unless `offer` says otherwise. */
  join(instance: Instance, offer: Partial<NodeOffer> = {}): void {
    const { resources, labels, maxTasks, slices = [] } = declaredSample(instance.spec);
    const whole = {
      resources,
      labels,
      maxTasks,
      slices: slicesOn(instance.id, slices),
      address: 'localhost',
      ...offer,
    };
    const registration = { connection: 'c', gateway: 'g', journal: 'j', generation: 1, token: 't' };
    this.happen({ type: 'node.registered', data: { node: instance.id, ...registration, offer: whole } });
    this.record({ type: 'instance.running', data: about(instance) });
  }

  /** What `berth why` would add about the job or group. */
  why(name: string): string | undefined {
    const plan = this.plan();
    const work = plan.works.find((waiting) => waiting.name === name);
    return work && noteOn(plan, work);
  }

  private get time(): string {
    return new Date(this.nowMs).toISOString();
  }
}
