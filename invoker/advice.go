package invoker

import (
	"fmt"
	"regexp"
	"slices"

	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/internal/wire"
	"fireworks/snapshotter"
)

var missingModule = regexp.MustCompile(`No module named|Cannot find (module|package)`)

// advice is what to do next. An action whose settings are refused may have no job.
func (e *Explanation) advice(j *job) string {
	switch {
	case e.State == snapshotter.Failed:
		return adviceOnFailure(e.Diagnosis, j)
	case len(e.Warnings) > 0:
		return "Correct the annotation's name: wsk action update takes -a NAME VALUE and --del-annotation NAME."
	case len(e.Calls) > 0 && e.lastCall().Status != whisk.Success.String():
		return "The last call did not succeed. See why with: wsk activation get " + e.lastCall().ID
	case e.State == snapshotter.Queued || e.State == snapshotter.Building:
		return "Wait for the outcome, as --wait does. Until then, a call loads the action in its own VM."
	case e.State == snapshotter.Declined:
		return "The action works, but each new VM has to load it. To get a snapshot, remove the cause above and update the action."
	case e.State == NoSnapshot && j.snapshots:
		return "Call it once. If it needs no API key, set the annotation provide-api-key to false, and it is snapshotted when it is deployed."
	case e.State == NoSnapshot:
		return "Each new VM loads the action, so only a call shows whether it loads. To get a snapshot, remove the cause above."
	}
	return e.adviceOnCalls(j)
}

func (e *Explanation) lastCall() PastCall { return e.Calls[len(e.Calls)-1] }

func adviceOnFailure(d *snapshotter.Diagnosis, j *job) string {
	switch {
	case d.Stage == snapshotter.OfSettings:
		return "Every call fails like this. Correct the action's kind, image or annotation with wsk action update."
	case d.Stage == snapshotter.OfPlatform:
		return "The fault is this machine's, not the action's. Read the server's log and run fireworks doctor. A call or --wait tries again after a minute."
	case d.Stage == snapshotter.OfPreparing:
		return "The action loads, so calls work, but each new VM has to load it. Correct its beforeSnapshot hook or its warm-up, and update it."
	case d.Fault == wire.FaultTimeout:
		return fmt.Sprintf("Loading has the action's time limit of %d ms. Raise it with wsk action update --timeout, or do less outside main.", j.spec.Limits.TimeoutMs)
	case d.Fault == wire.FaultMemory:
		return fmt.Sprintf("Loading needs more than the action's %d MB. Raise that with wsk action update --memory.", j.spec.Limits.MemoryMB)
	case d.LacksEntry():
		return "Define that function, or name the right one with wsk action update --main."
	case missingModule.MatchString(d.Error) && j.spec.Kind.Language == kinds.Python:
		return "Correct the module's name, or deploy a zip that holds the module beside __main__.py or in virtualenv/. Then update the action."
	case missingModule.MatchString(d.Error):
		return "Correct the module's name, or deploy a zip that holds it, with packages in node_modules/. Then update the action."
	}
	return "Correct the code and update the action. If the cause was outside it, such as a database that was down, add --wait to try again."
}

func (e *Explanation) adviceOnCalls(j *job) string {
	if e.Remake != nil && e.Remake.State == snapshotter.Failed {
		return "The snapshot still serves, but a new one could not be made. " + adviceOnFailure(e.Remake.Diagnosis, j)
	} else if len(e.Calls) == 0 {
		return "Call it. Its first VM will start from the snapshot."
	}
	switch last := e.lastCall(); {
	case last.Start == Cold && last.Namespace != e.Namespace:
		return "The last call started cold, since each calling namespace has a snapshot of its own. Add --namespace " + last.Namespace + " to see that one."
	case last.Start == Cold && last.Received.After(e.Since):
		return "The last call did not use this snapshot. Each binding's or caller's values of init parameters need one of their own. " +
			"Its record names any other cause: wsk activation get " + last.ID
	case last.QueuedMs > last.VMMs+last.LoadMs+last.RunMs:
		return "The last call spent most of its time waiting for memory. Lower the actions' memory limits, or raise the server's --memory."
	case e.Remake != nil && slices.Contains([]snapshotter.State{snapshotter.Queued, snapshotter.Building}, e.Remake.State):
		return "Nothing. A new snapshot is on its way, and this one serves until then."
	case !j.spec.JIT && j.spec.Kind.Image == "":
		return "Nothing, unless you want code compiled and modules preloaded: fireworks-jit is false."
	}
	return "Nothing. New VMs start from the snapshot."
}
