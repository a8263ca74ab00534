import type { EventData, LedgerEvent, PreemptionCause } from '#contracts';
import { type AccountCheck, addTo, type Amounts } from './accounts.js';
import type { Allocation, AuditedGroup, CapacityCheck, PlacedAttempt } from './capacity.js';
import { Check } from './check.js';
import { type Beneficiary, objectionTo, type Victim, type Work } from './preemption-rules.js';
import { type AuditedJob, statesOf, type TaskCheck } from './tasks.js';

type Reserved = EventData<'preemption.reserved'>;

interface Preemption {
  position: number;
  owner: AuditedJob | AuditedGroup;
  beneficiary: Beneficiary;
  /** By task or bundle, until that is placed. */
  rooms: Map<number, Allocation>;
  /** The members of gangs and groups that must go with a victim, and whose rule was checked with its. */
  due: Set<string>;
}

const sumOf = (holders: readonly Allocation[]): Amounts =>
  holders.reduce((sum, { amounts }) => addTo(sum, amounts), new Map<string, number>());

/**
 * Each victim names the work that it made room for, and a rule that held. That work fits the room which is kept for
 * it, and is placed there and nowhere else. A preemption is one run of events: its rooms, and then its victims.
 */
export class PreemptionCheck extends Check {
  private readonly underWay = new Map<number, Preemption>();
  private readonly byOwner = new WeakMap<Preemption['owner'], Set<Preemption>>();
  /** The tasks that were ever preempted. A gang or group counts as task 0. */
  private readonly preempted = new WeakMap<Preemption['owner'], Set<number>>();
  /** Gangs of which a member has ended as preempted, until they are settled. */
  private readonly stopped = new WeakSet<AuditedJob>();
  /** What the current run of events is about. */
  private current: Preemption | undefined;

  constructor(
    report: (message: string) => void,
    private readonly accounts: AccountCheck,
    private readonly tasks: TaskCheck,
    private readonly capacity: CapacityCheck,
  ) {
    super(report);
  }

  /** It must see an event before the checks that it asks. */
  see({ type, data, position, time }: LedgerEvent): void {
    if (type === 'preemption.reserved') return this.reserve(data, position);
    if (type === 'attempt.preempted') return this.preemptAttempt(data, Date.parse(time));
    if (type === 'group.preempted') return this.preemptGroup(data, Date.parse(time));
    this.endRun();

    if (type === 'attempt.ended') this.endAttempt(data);
    else if (type === 'gang.settled') this.settleGang(data);
    else if (type === 'attempt.placed') this.placeAttempt(data);
    else if (type === 'bundle.placed') this.placeBundle(data);
    else if (type === 'group.placed') this.placeGroup(data);
    else if (type === 'preemption.dropped') this.drop(data);
    else if (type === 'job.ended' || type === 'group.removed')
      for (const preemption of this.preemptionsOf(data)) this.release(preemption);
  }

  endRun(): void {
    if (!this.current) return;
    const { owner, beneficiary, rooms, due } = this.current;
    const { name, account, need, guarantee } = beneficiary;
    this.current = undefined;
    for (const attempt of due) this.report(`attempt ${attempt} stays, though its gang or group is preempted`);
    const size =
      'spec' in owner ? (owner.spec.gang ? owner.spec.tasks : 1) : owner.demands.length - owner.placed.size;
    if (rooms.size !== size) this.report(`room is kept for ${rooms.size} of the ${size} members of ${name}`);
    for (const room of rooms.values()) {
      const shortage = this.capacity.shortageBeside(room);
      if (shortage) this.report(`${name} will not fit once its victims are gone: ${shortage}`);
    }
    const excess = account.excess(need, (above, resource) => above.willHold(resource));
    if (excess) this.report(`the room that is kept for ${name} takes ${excess}`);
    const guarantor = guarantee === undefined ? undefined : this.accounts.ofProject(guarantee);
    if (guarantor && !(account.line.includes(guarantor) && guarantor.covers(need)))
      this.report(`${name} claims the guarantee of ${guarantor.name}, which does not cover it`);
  }

  /** The work for which room is still kept. */
  waiting(): string[] {
    return Array.from(this.underWay.values(), ({ beneficiary }) => beneficiary.name);
  }

  private ownerOf({ job, group = '' }: { job?: string; group?: string }): Preemption['owner'] | undefined {
    return job === undefined ? this.capacity.groups.get(group) : this.tasks.jobs.get(job);
  }

  private preemptionsOf(work: { job?: string; group?: string }): Preemption[] {
    const owner = this.underWay.size > 0 && this.ownerOf(work);
    return owner ? [...(this.byOwner.get(owner) ?? [])] : [];
  }

  private workOf(owner: Preemption['owner'], { job, group }: { job?: string; group?: string }): Work {
    const { project, position } = owner;
    const { priority, preemptible } = 'spec' in owner ? owner.spec : { ...owner, preemptible: false };
    const name = job === undefined ? `group ${group}` : `job ${job}`;
    const account = this.accounts.ofOwner(project, owner.owner);
    return { name, project, account, position, priority, isPreemptible: !!preemptible };
  }

  private reserve(reserved: Reserved, position: number): void {
    const { preemption: first, task, bundle, guarantee } = reserved;
    const owner = this.ownerOf(reserved);
    if (first === position) this.endRun();
    if (!owner) return this.report('room is kept for work that does not exist');
    const member = task ?? bundle ?? 0;
    if (first === position) {
      const wasPreempted = !!this.preempted.get(owner)?.has(task ?? 0);
      const beneficiary = { ...this.workOf(owner, reserved), need: new Map(), guarantee, wasPreempted };
      this.current = { position, owner, beneficiary, rooms: new Map(), due: new Set() };
      this.underWay.set(position, this.current);
      this.byOwner.set(owner, (this.byOwner.get(owner) ?? new Set<Preemption>()).add(this.current));
    }
    if (this.current?.position !== first || this.current.owner !== owner)
      return this.report(`room is kept apart from the rest of the preemption at ${first}`);
    const { beneficiary, rooms } = this.current;
    const waits = 'spec' in owner ? statesOf(owner).of(member) === 'waiting' : !owner.placed.has(member);
    if (!waits || this.preemptionsOf(reserved).some((other) => other.rooms.has(member)))
      return this.report(`room is kept for a part of ${beneficiary.name} that does not wait for any`);
    const room = this.capacity.keep(reserved, beneficiary);
    if (!room) return;
    rooms.set(member, room);
    addTo(beneficiary.need, room.amounts);
  }

  private runOf(victim: string, { causePosition }: PreemptionCause): Preemption | undefined {
    if (this.current?.position === causePosition) return this.current;
    this.report(`${victim} is preempted for no work: no room is being kept at ${causePosition}`);
    return undefined;
  }

  private preemptAttempt(data: EventData<'attempt.preempted'>, nowMs: number): void {
    const name = `attempt ${data.attempt}`;
    const [attempt, job] = [this.capacity.attempts.get(data.attempt), this.tasks.jobs.get(data.job)];
    const run = this.runOf(name, data);
    if (!attempt || !job || !run) return;
    if (attempt.isReleased || attempt.isLeaving || attempt.bundle)
      return this.report(`${name} is preempted, though that frees nothing`);
    if (job.spec.atMostOnce) this.report(`${name} is preempted, though it may run at most once`);
    if (data.killAtMs < nowMs + this.tasks.graceOf(job))
      this.report(`${name} is preempted without its grace period`);
    if (!run.due.has(data.attempt)) {
      const members = job.spec.gang ? this.membersOf(job) : [attempt];
      const victim = { ...this.workOf(job, data), holds: sumOf(members), placed: attempt.placement };
      this.judge(run, victim, data, members, nowMs);
    }
    run.due.delete(data.attempt);
    this.notePreempted(job, job.spec.gang ? 0 : attempt.task);
    this.capacity.expectToLeave(attempt);
  }

  private membersOf({ members = [] }: AuditedJob): PlacedAttempt[] {
    const attempts = members.flatMap((id) => this.capacity.attempts.get(id) ?? []);
    return attempts.filter(({ isReleased }) => !isReleased);
  }

  private preemptGroup(data: EventData<'group.preempted'>, nowMs: number): void {
    const group = this.capacity.groups.get(data.group);
    const run = this.runOf(`group ${data.group}`, data);
    if (!group?.placement || group.placed.size === 0)
      return this.report(`group ${data.group} is preempted, though that frees nothing`);
    const bundles = [...group.placed.values()];
    const victim = { ...this.workOf(group, data), holds: sumOf(bundles), placed: group.placement };
    const members = bundles.flatMap(({ attempts }) => [...attempts]);
    if (run) this.judge(run, victim, data, members, nowMs);
    this.notePreempted(group, 0);
  }

  private judge(
    { beneficiary, due }: Preemption,
    victim: Victim,
    { rule }: PreemptionCause,
    members: PlacedAttempt[],
    nowMs: number,
  ): void {
    for (const { id } of members) due.add(id);
    const objection = objectionTo(this.accounts, rule, victim, beneficiary);
    if (objection) this.report(`${victim.name} is preempted by the rule of ${rule}, but ${objection}`);
    if (nowMs < victim.placed.atMs + this.tasks.rules.minRunMs)
      this.report(`${victim.name} is preempted before its minimum run time`);
  }

  private notePreempted(owner: Preemption['owner'], task: number): void {
    this.preempted.set(owner, (this.preempted.get(owner) ?? new Set<number>()).add(task));
  }

  private endAttempt({ attempt, job: id, reason, verdict }: EventData<'attempt.ended'>): void {
    const job = reason === 'PREEMPTED' && this.tasks.jobs.get(id);
    if (!job) return;
    // A gang in a group may have a member outside its bundles, which is warned with the rest.
    const isVictim = job.spec.gang ? this.preempted.has(job) : this.capacity.attempts.get(attempt)?.isLeaving;
    if (!isVictim) this.report(`attempt ${attempt} ends as preempted, but nothing preempted it`);
    if (verdict?.spends || verdict?.outcome === 'FAILED')
      this.report(`attempt ${attempt} pays for being preempted`);
    if (job.spec.gang) this.stopped.add(job);
  }

  /** The loss of a node, or a kill for memory, may have come on top. */
  private settleGang({ job: id, verdict, failure }: EventData<'gang.settled'>): void {
    const job = this.tasks.jobs.get(id);
    const fails =
      verdict.outcome === 'FAILED' && failure?.reason !== 'NODE_LOST' && failure?.reason !== 'OOM';
    if (job && this.stopped.delete(job) && (fails || verdict.spends === 'retry'))
      this.report(`gang ${id} pays for being preempted`);
  }

  private placeAttempt(placed: EventData<'attempt.placed'>): void {
    const { attempt, task, preemption: named, backfilled } = placed;
    if (backfilled && !this.tasks.jobs.get(placed.job)?.spec.preemptible)
      this.report(`attempt ${attempt} is backfilled, but is not preemptible`);
    const preemption = this.preemptionsOf(placed).find(({ rooms }) => rooms.has(task));
    this.checkClaim(`attempt ${attempt}`, named, preemption);
    if (preemption) this.take(preemption, task, placed);
    if (preemption?.rooms.size === 0) this.release(preemption);
  }

  private placeBundle(placed: EventData<'bundle.placed'>): void {
    const [group, [preemption]] = [this.capacity.groups.get(placed.group), this.preemptionsOf(placed)];
    if (group) group.takesKeptRoom = !!preemption;
    if (preemption) this.take(preemption, placed.bundle, placed);
  }

  private placeGroup(placed: EventData<'group.placed'>): void {
    const [preemption] = this.preemptionsOf(placed);
    this.checkClaim(`group ${placed.group}`, placed.preemption, preemption);
    if (preemption) this.release(preemption);
  }

  /** What a placement says of its preemption is what protects it later. */
  private checkClaim(name: string, named: EventData<'group.placed'>['preemption'], kept?: Preemption): void {
    if (named?.position !== kept?.position || named?.guarantee !== kept?.beneficiary.guarantee)
      this.report(`${name} is not placed by the preemption that kept room for it`);
  }

  private take(
    { rooms, beneficiary }: Preemption,
    member: number,
    placed: Pick<Reserved, 'node' | 'devices'>,
  ): void {
    const room = rooms.get(member);
    if (
      room?.node.name !== placed.node ||
      JSON.stringify(room.devices) !== JSON.stringify(placed.devices ?? [])
    )
      this.report(`${beneficiary.name} is placed outside the room that was kept for it`);
    if (room) this.capacity.giveUp(room);
    rooms.delete(member);
  }

  private drop(data: EventData<'preemption.dropped'>): void {
    const preemption = this.preemptionsOf(data).find(({ position }) => position === data.preemption);
    if (preemption) this.release(preemption);
    else this.report(`the preemption at ${data.preemption} is dropped, but is not under way`);
  }

  private release(preemption: Preemption): void {
    for (const room of preemption.rooms.values()) this.capacity.giveUp(room);
    this.underWay.delete(preemption.position);
    this.byOwner.get(preemption.owner)?.delete(preemption);
  }
}
