"""What the executor's config lets a plan or an approval do. Each function gives the reason, or None."""

from intentd_recovery_executor.config import BUILT_IN_TYPES, KubernetesCluster
from intentd_recovery_executor.state import Plan
from intentd_recovery_executor.step import Step


def why_nothing_runs(step: Step) -> str:
    return (
        f"the executor's config has no entry for cluster {step.cluster}, so nothing can run there; "
        "add one to the file that INTENTD_EXECUTOR_CONFIG names"
    )


def why_type_cannot_run(step: Step, recovery_type: str) -> str | None:
    if step.config is None:
        return why_nothing_runs(step)
    if recovery_type in step.config.recovery_types:
        return None
    return (
        f"the executor's config has no command {recovery_type!r} for cluster {step.cluster}; "
        f"add it there, or use one of: {', '.join(sorted(step.config.recovery_types))}"
    )


def why_cannot_run(step: Step, plan: Plan, recovery_type: str) -> str | None:
    return why_type_cannot_run(step, recovery_type) or _why_images_are_unfit(step, plan)


def why_plan_is_unfit(step: Step, plan: Plan) -> str | None:
    """A built-in reset is always accepted, so that plans can come before the config does."""
    if plan.default_reset_type in BUILT_IN_TYPES:
        return _why_images_are_unfit(step, plan)
    if reason := why_type_cannot_run(step, plan.default_reset_type):
        return f"defaultResetType {plan.default_reset_type!r} isn't slot, amc or sbr, and {reason}"
    return _why_images_are_unfit(step, plan)


def _why_images_are_unfit(step: Step, plan: Plan) -> str | None:
    if not isinstance(step.config, KubernetesCluster):
        return None
    images = {"image": plan.image} | ({"firmware.image": plan.firmware.image} if plan.firmware else {})
    for field, image in images.items():
        if image is None:
            return (
                f"plan {plan.name} needs {field}, because cluster {step.cluster} runs its Jobs on Kubernetes"
            )
        if not step.config.allows_image(image):
            allowed = ", ".join(step.config.allowed_images)
            return f"{field} {image!r} isn't under the executor's allowed_images; use one under: {allowed}"
    return None
