import { runService } from '#service';
import { AutoscalerModule } from './autoscaler.module.js';
import { autoscalerSettings } from './settings.js';

await runService('autoscaler', autoscalerSettings, AutoscalerModule);
