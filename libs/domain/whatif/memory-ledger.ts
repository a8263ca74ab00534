import type {
  AttemptReport,
  Checked,
  Fact,
  LedgerEvent,
  NodeOffer,
  NodeReport,
  Proposal,
  Result,
} from '#contracts';
import { existing } from '../cluster/cluster.js';
import * as domain from '../cluster/index.js';
import { unusedDevices } from '../scheduling/index.js';

type WithoutSender<Report> = Report extends unknown ? Omit<Report, 'node' | 'connection'> : never;

/** gcs's decisions on a cluster in memory, at a time that its user sets. */
export abstract class MemoryLedger {
  cluster = domain.emptyCluster();
  nowMs = 0;
  /** Who owns what is submitted next. */
  actor: string;
  private readonly cause: LedgerEvent['cause'];

  constructor(private readonly name: string) {
    this.actor = name;
    this.cause = { command: name };
  }

  /** Gets each event before the cluster evolves. */
  protected abstract append(event: LedgerEvent): void;

  decide<T>(decision: (context: domain.Context) => domain.Decision<T>): T {
    const { cluster, nowMs, actor } = this;
    const context = { cluster, nowMs, actor, idTag: this.name.charAt(0), unusedDevices };
    return domain.drive(context, this.cause, decision(context), (event) => this.append(event));
  }

  /** Appends it unchecked. */
  record(fact: Fact): void {
    this.decide(function* () {
      yield fact;
    });
  }

  /** A node's first connection is named as the node is. Gives the stale attempts. */
  register(node: string, offer: NodeOffer, hello: Partial<Checked<'node.register'>> = {}): string[] {
    const digest = `digest of ${node}`;
    this.decide((context) =>
      domain.createToken(context, { name: `node-${node}`, role: 'worker', node, digest }),
    );
    const generation = (this.cluster.nodes.get(node)?.registration.generation ?? 0) + 1;
    const connection = generation === 1 ? node : `${node}-${generation}`;
    const whole = { node, digest, gateway: 'g', connection, journal: node, generation, offer };
    return this.decide((context) =>
      domain.registerNode(context, { ...whole, active: [], finished: [], ...hello }),
    );
  }

  say(node: string, said: WithoutSender<NodeReport>): void {
    const { connection } = existing(this.cluster.nodes, node).registration;
    this.decide((context) => domain.takeNodeReport(context, { node, connection, ...said }));
  }

  report(report: AttemptReport, viewVersion = 1): void {
    const { node } = existing(this.cluster.attempts, report.attempt);
    this.say(node.name, { kind: 'attempt', viewVersion, report });
  }

  /** The node dies, and its attempts are known to be gone. */
  lose(node: string): void {
    this.say(node, { kind: 'goodbye' });
  }

  /** Gives the code of the refusal, if any. */
  propose(proposal: Proposal): string | undefined {
    return this.decide((context) => domain.recheckProposal(context, proposal));
  }

  proposeAll(proposals: readonly Proposal[]): Result<'placement.propose'>['refused'] {
    return proposals.flatMap((proposal, index) => {
      const code = this.propose(proposal);
      return code ? [{ index, code }] : [];
    });
  }
}
