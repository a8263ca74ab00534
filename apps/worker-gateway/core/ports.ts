import type { ByteAnswer, ByteRequest, NodeView, WorkerByteName } from '#contracts';
import type { GcsLink, Host, LedgerListener, LedgerProgress } from '#runtime';

/** One worker's WebSocket, as the core drives it. */
export interface WorkerSocket {
  /** Never throws. A socket whose unsent frames pile up is closed by its owner. `flushed` hears when it has left. */
  send(frame: string, flushed?: () => void): void;
  close(): void;
  /** The worker has proved who it is, and no longer shares the memory that strangers are allowed. */
  registered?(): void;
}

/** What the owner of a socket tells the core. */
export interface SocketListener {
  frame(text: string): void;
  closed(): void;
}

export interface GatewaySettings {
  /** From a connection's close to its node's death. Default: 10 s. */
  closedTimeoutMs?: number;
  /** From a node's last message to its death. Default: 30 s. */
  silenceTimeoutMs?: number;
  /** From a dispatch to its counting as unacknowledged. Default: 10 s. */
  ackTimeoutMs?: number;
}

export interface GatewayPorts {
  host: Host;
  settings: GatewaySettings;
  /** It signs the tokens of jobs. */
  serviceToken: string;
  gcs: GcsLink;
  /** One try, at the leading gcs. */
  bytes<N extends WorkerByteName>(
    name: N,
    request: Omit<ByteRequest, 'token'>,
    body: Uint8Array,
  ): Promise<ByteAnswer<N>>;
  /** Starts feeding the listener from the ledger. */
  follow(listener: LedgerListener): LedgerProgress;
  /** Best effort, to the last-value-per-node stream. Never throws. */
  publishView(view: NodeView): void;
  /** Best effort, to every gateway, this one too. Never throws. */
  announce(gateway: string): void;
}
